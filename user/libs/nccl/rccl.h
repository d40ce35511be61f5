/* RCCL, which is AMD's fork of NCCL and goes through NCCL's probes and decoder. */
#ifndef LIBS_NCCL_RCCL_H
#define LIBS_NCCL_RCCL_H

#include "libs/nccl/build.h"

struct rccl_build {
	struct nccl_build nccl;
	uint64_t own_code_bytes; /* from the code's base; 0 if the file may hold its callers too */
};

extern const struct library rccl_library;

/* Whether the process has an RCCL whose calls count as launches, whichever backend runs them. */
bool rccl_counts_calls(struct commons *commons);

#endif
