/* The public functions, whose frames lie between a probe and the program. */
#ifndef LIBS_NCCL_WRAPPERS_H
#define LIBS_NCCL_WRAPPERS_H

#include "libs/nccl/build.h"

#define NCCL_ENQUEUE_FUNCTION "_Z16ncclEnqueueCheckP8ncclInfo"

/* Puts the rules for passing them in the layout. It needs the build's constants. */
void nccl_find_wrappers(const struct binary *binary, struct nccl_build *build);

#endif
