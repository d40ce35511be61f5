/* Leaves out each rank's first calls on each communicator, in whatever order they come. */
#ifndef ANALYSIS_WARMUP_H
#define ANALYSIS_WARMUP_H

#include "model/span.h"
#include "util/table.h"

/* It holds that many calls for each rank and communicator. */
enum { WARMUP_MOST_CALLS = 100000 };

struct warmup {
	size_t calls;
	struct table streams;
	struct held_task *released;
};

struct warmup warmup_new(size_t calls);

/*
 * Returns a task that is now known not to be among the first, which may be an earlier argument, or
 * NULL. It is valid until the next call.
 */
const struct span *warmup_pass(struct warmup *warmup, const struct span *task);

void warmup_free(struct warmup *warmup);

#endif
