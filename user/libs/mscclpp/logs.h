/* The lines of MSCCL++'s older logger. */
#ifndef LIBS_MSCCLPP_LOGS_H
#define LIBS_MSCCLPP_LOGS_H

#include "libs/library.h"

extern const struct library mscclpp_logs_library;

#endif
