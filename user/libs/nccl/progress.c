#include "libs/nccl/progress.h"

#include "util/base.h"

/* Every step waits for the GPU for a moment. */
#define SHORTEST_STALL_NS NS_PER_MS

static int64_t length_of(const struct nccl_stall *stall)
{
	return stall->until_ns - stall->from_ns;
}

/* A send has nothing in flight and more to come. A receive has data that is not yet taken. */
static bool waits_for_gpu(const struct span *op, struct nccl_counters counters)
{
	if (!op->place.sends)
		return counters.done < counters.transmitted;
	return counters.done > 0 && counters.done == counters.transmitted &&
	       counters.done < span_get(op, SPAN_STEPS);
}

void nccl_progress_observe(struct nccl_progress *progress, const struct span *op,
			   struct nccl_counters counters, int64_t from_ns, int64_t until_ns)
{
	bool has_moved = op->place.sends ? counters.transmitted : counters.received;
	struct nccl_stall *stall = &progress->latest;

	progress->seen_ns = progress->seen_ns ?: until_ns;
	if (!progress->moved_ns && has_moved)
		progress->moved_ns = until_ns;
	else if (!progress->moved_ns)
		progress->still_ns = from_ns;

	if (!waits_for_gpu(op, counters))
		return;
	/* Counters only rise, so it has been in that state ever since it was first seen in it. */
	if (!stall->from_ns || stall->step != counters.done)
		*stall = (struct nccl_stall){ until_ns, until_ns, counters.done };
	stall->until_ns = MAX(stall->until_ns, from_ns);
	if (length_of(stall) > length_of(&progress->longest))
		progress->longest = *stall;
}

/* A ring can hold a stop back, so what was observed may still lie after the op's end. */
void nccl_progress_describe(const struct nccl_progress *progress, struct span *op)
{
	int64_t still_ns = MAX(progress->still_ns, op->start_ns);
	int64_t moved_ns = MIN(progress->moved_ns ?: op->end_ns, op->end_ns);
	const struct nccl_stall *stall = &progress->longest;

	if (op->partial || span_get(op, SPAN_STEPS) <= 0 || !progress->seen_ns ||
	    progress->seen_ns > op->end_ns || still_ns > moved_ns)
		return;
	span_set(op, SPAN_WAIT_NS, still_ns - op->start_ns);
	if (moved_ns > still_ns)
		span_set(op, SPAN_WAIT_ERROR_NS, moved_ns - still_ns);
	if (length_of(stall) >= SHORTEST_STALL_NS && stall->until_ns <= op->end_ns) {
		span_set(op, SPAN_STALL_NS, length_of(stall));
		span_set(op, SPAN_STALL_STEP, stall->step);
	}
}
