/* NCCL's log lines, for --logs. */
#ifndef LIBS_NCCL_LOGS_H
#define LIBS_NCCL_LOGS_H

#include "libs/library.h"

extern const struct library nccl_logs_library, rccl_logs_library;

#endif
