/* A build of which only the public API is known. */
#ifndef LIBS_NCCL_PUBLIC_H
#define LIBS_NCCL_PUBLIC_H

#include "libs/nccl/build.h"

/* Replaces all of `build` but its version. Returns false if there is no function to probe. */
bool nccl_examine_public(const struct binary *binary, struct nccl_build *build);

#endif
