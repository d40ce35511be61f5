/* Finds MSCCL++ in a file, and where its probes go. */
#ifndef LIBS_MSCCLPP_BUILD_H
#define LIBS_MSCCLPP_BUILD_H

#include "libs/library.h"
#include "mscclpp_records.h"

/* How to know a TcpBootstrap, and where the start of its Impl has these members. */
struct mscclpp_bootstrap_layout {
	uint64_t vtable; /* from the code's base; 0 if the file shows none of this */
	uint32_t rank, nranks;
};

struct mscclpp_build {
	struct build base;
	struct mscclpp_layout layout;
	struct mscclpp_bootstrap_layout bootstrap;
	uint64_t last_error; /* from the code's base, or 0 */
	bool is_within_rccl;
};

bool mscclpp_is_in(const struct binary *binary);

bool mscclpp_examine(const struct binary *binary, enum detail detail, struct build *base,
		     struct error *error);

#endif
