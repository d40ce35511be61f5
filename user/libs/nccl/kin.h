/* Tells apart the libraries that export NCCL's names. */
#ifndef LIBS_NCCL_KIN_H
#define LIBS_NCCL_KIN_H

#include "target/binary.h"

/* What RCCL puts before the names of the MSCCL++ that it has built in. */
#define BUILT_IN_SHIM_PREFIX "mscclpp_"

enum nccl_kin { KIN_NONE, KIN_NCCL, KIN_RCCL, KIN_MSCCLPP };

enum nccl_kin nccl_kin_of(const struct binary *binary);

#endif
