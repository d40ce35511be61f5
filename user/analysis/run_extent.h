/* How much of a job its traces hold: whether all of its ranks, and whether all of its life. */
#ifndef ANALYSIS_RUN_EXTENT_H
#define ANALYSIS_RUN_EXTENT_H

#include "analysis/members.h"
#include "analysis/selection.h"

struct run_extent {
	/* After run_extent_finish(): */
	bool whole;  /* no call came while there were no probes, or outside --from and --until */
	bool failed; /* a capture ended with an error */
	size_t removed_probes; /* while their process went on */
	size_t missing_ranks;  /* of the largest communicator that lacks any */
	uint64_t lacking_comm; /* its id */
	size_t repeated_ranks; /* that are in more than one trace */

	/* Of the trace being read, from the start of the first. */
	int64_t offset_ns;

	struct table taps, comms, ranks;
	int64_t first_epoch_ns, latest_task_ns, orphaned_ns;
	size_t orphaned, processes;
	bool clipped, stopped_early;
};

struct run_extent run_extent_new(void);
void run_extent_add(struct run_extent *extent, struct event event,
		    const struct selection *selection);
void run_extent_finish(struct run_extent *extent, const struct selection *selection,
		       struct members *members);
void run_extent_free(struct run_extent *extent);

#endif
