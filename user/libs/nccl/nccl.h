#ifndef LIBS_NCCL_NCCL_H
#define LIBS_NCCL_NCCL_H

#include "libs/library.h"

extern const struct library nccl_library;

#endif
