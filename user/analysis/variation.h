/*
 * How the tasks of a summary's row vary over a run, in bounded memory. From that follows how far
 * its figures could be off by chance, which `commbpf diff` needs.
 */
#ifndef ANALYSIS_VARIATION_H
#define ANALYSIS_VARIATION_H

#include "model/span.h"
#include "util/table.h"
#include "util/vector.h"

struct time_slice {
	int64_t index; /* the time, less its last `shift` bits */
	uint64_t calls, sized, timed;
	double bytes, time_ns;
};

struct row_caller {
	struct row_caller_key {
		uint64_t process, rank;
	} key;
	uint64_t calls;
};

/* A zeroed one is empty. */
struct variation {
	VECTOR(struct time_slice) slices; /* those in use, in order */
	unsigned shift;
	struct table callers; /* of struct row_caller */
	uint64_t sized;
	int64_t least_bytes, most_bytes;
	uint64_t sizes_hash; /* of all the sizes, in any order */

	/* After variation_finish(): */
	double edge_calls;	    /* how far the ends of a window can move it from its share */
	double edge_bytes;	    /* and its bytes from its calls times their mean size */
	size_t batches;		    /* of successive timed tasks, that make up the next two */
	double steady_ns, error_ns; /* the mean time, and its standard error if batches > 1 */
};

/* `time_ns` is the task's start on a clock that all traces share. */
void variation_add(struct variation *variation, const struct span *task, int64_t time_ns,
		   bool timed);

/* Adds `offset_ns` to the times of `from`. */
void variation_merge(struct variation *into, const struct variation *from, int64_t offset_ns);

/* `all` is every row's variation, merged. */
void variation_finish(struct variation *variation, const struct variation *all);

void variation_free(struct variation *variation);

#endif
