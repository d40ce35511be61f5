#ifndef LIBS_NCCL_SITES_H
#define LIBS_NCCL_SITES_H

#include "libs/nccl/build.h"

/* Lists in `build` where the probes for this detail go. It needs the build's constants. */
bool nccl_find_sites(const struct binary *binary, enum detail detail, struct nccl_build *build,
		     struct error *error);

#endif
