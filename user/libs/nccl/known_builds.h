#ifndef LIBS_NCCL_KNOWN_BUILDS_H
#define LIBS_NCCL_KNOWN_BUILDS_H

#include "libs/nccl/build.h"

/* Fills in `abi` if this very file is one of the published builds that have no DWARF. */
bool nccl_known_abi(const struct binary *binary, struct nccl_abi *abi);

#endif
