#ifndef LIBS_NCCL_STARTUP_H
#define LIBS_NCCL_STARTUP_H

#include "libs/library.h"

extern const struct library nccl_startup_library;

#endif
