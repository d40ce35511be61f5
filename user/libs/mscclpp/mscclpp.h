/* MSCCL++: its core library, and the shim that gives it NCCL's names. */
#ifndef LIBS_MSCCLPP_MSCCLPP_H
#define LIBS_MSCCLPP_MSCCLPP_H

#include "libs/library.h"

extern const struct library mscclpp_library;

#endif
