/* MSCCL++. Only its log lines are traced, so it is looked for only with --logs. */
#ifndef LIBS_MSCCLPP_MSCCLPP_H
#define LIBS_MSCCLPP_MSCCLPP_H

#include "libs/library.h"

extern const struct library mscclpp_library;

#endif
