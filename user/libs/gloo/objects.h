/* PyTorch's process groups and Gloo's objects, read from outside. */
#ifndef LIBS_GLOO_OBJECTS_H
#define LIBS_GLOO_OBJECTS_H

#include "libs/gloo/build.h"
#include "target/memory.h"

/* What was not found is 0 or UNKNOWN. */
struct gloo_live_group {
	uint64_t address;
	struct gloo_group names;
	int64_t launched;
	uint64_t contexts, context_count; /* an array of shared pointers */
	uint64_t activity;		  /* moves when a collective is launched, begun or ended */
	const struct gloo_signature *last;
};

/* Returns false unless `address` is a ProcessGroupGloo. */
bool gloo_read_group(const struct gloo_build *build, const struct memory *memory, uint64_t address,
		     struct gloo_live_group *group);

bool gloo_has_context(const struct memory *memory, const struct gloo_live_group *group,
		      uint64_t context);

/* What a probe on the collective would have recorded, if `options` are its options. */
struct gloo_call_record gloo_read_call(const struct gloo_build *build, const struct memory *memory,
				       enum gloo_collective collective, uint64_t options);

struct gloo_transfer {
	int64_t peer, tag, bytes; /* or UNKNOWN */
};

/* Returns false unless `address` is the buffer of a send or a receive of this group. */
bool gloo_read_transfer(const struct memory *memory, const struct gloo_live_group *group,
			uint64_t address, struct gloo_transfer *transfer);

#endif
