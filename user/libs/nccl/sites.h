#ifndef LIBS_NCCL_SITES_H
#define LIBS_NCCL_SITES_H

#include "libs/nccl/build.h"

/*
 * Lists in `build` where the probes go, and sets its detail to the most that has safe places, up
 * to this one. It needs the build's ABI. Returns false if not even launches can be probed.
 */
bool nccl_find_sites(const struct binary *binary, enum detail detail, struct nccl_build *build);

#endif
