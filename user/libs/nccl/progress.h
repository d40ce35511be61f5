/* When a proxy op first moved data, and how long it then waited for its GPU. */
#ifndef LIBS_NCCL_PROGRESS_H
#define LIBS_NCCL_PROGRESS_H

#include "model/span.h"

/* In transfers. A receive is transmitted when it is handed to the GPU. */
struct nccl_counters {
	int64_t received, transmitted, done;
};

/* Zeroed at the op's start. A time of 0 is one that was not observed. */
struct nccl_progress {
	int64_t seen_ns;	    /* first */
	int64_t still_ns, moved_ns; /* last seen with nothing moved, and first seen otherwise */
	struct nccl_stall {
		int64_t from_ns, until_ns, step;
	} latest, longest;
};

/* The op had these counters at some moment between the two times. */
void nccl_progress_observe(struct nccl_progress *progress, const struct span *op,
			   struct nccl_counters counters, int64_t from_ns, int64_t until_ns);

/* Sets the wait and the stall of an op that has its end, as far as they were observed. */
void nccl_progress_describe(const struct nccl_progress *progress, struct span *op);

#endif
