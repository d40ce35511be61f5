/*
 * A profile and a trace of the same process see each collective start within microseconds, so the
 * gaps between starts agree. Other ranks arrive when they like, and other steps take other times.
 */
#include <math.h>

#include "merge/stages.h"

enum { FEWEST_PAIRS = 4, MOST_PAIRS = 64, RESOLUTION_NS = 1000 };

/* A fit's gaps differ by less than this, in the geometric mean, and by this much less than a
 * rival's. */
#define MOST_MISFIT_NS 500e3
#define LEAD 2.0

typedef VECTOR(struct profiled_call) call_list;

struct fit {
	double misfit_ns;
	const struct ledger_process *process;
	int64_t ahead_ns;
};

static int compare_calls(const void *left, const void *right)
{
	return COMPARE(((const struct profiled_call *)left)->start_ns,
		       ((const struct profiled_call *)right)->start_ns);
}

/* PyTorch records Gloo's as a worker takes it up, and NCCL's at its launch. */
static void list_calls(const struct ledger *ledger, struct table *by_process)
{
	const struct seat *seat;

	table_for_each(&ledger->seats, seat) {
		call_list *calls = table_obtain(by_process, &seat->process, sizeof(*calls));

		vector_for_each(&seat->entries, entry)
			if (!entry->partial)
				vector_push(calls, { strcmp(entry->timing, TIMING_HOST) == 0
							     ? entry->start_ns
							     : entry->launch_ns,
						     entry->op });
	}
}

static double misfit_ns(const struct profiled_call *theirs, const struct profiled_call *ours,
			size_t count)
{
	double bits = 0;

	for (size_t i = 0; i < count; i++) {
		if (theirs[i].op != ours[i].op)
			return INFINITY;
		if (i)
			bits += log2(RESOLUTION_NS +
				     fabs(((double)theirs[i].start_ns - theirs[i - 1].start_ns) -
					  ((double)ours[i].start_ns - ours[i - 1].start_ns)));
	}
	return exp2(bits / (count - 1));
}

static int64_t median_ahead_ns(const struct profiled_call *theirs, const struct profiled_call *ours,
			       size_t count)
{
	struct profiled_call lags[MOST_PAIRS];

	for (size_t i = 0; i < count; i++)
		lags[i].start_ns = theirs[i].start_ns - MAX(ours[i].start_ns, 0);
	qsort(lags, count, sizeof(*lags), compare_calls);
	return lags[count / 2].start_ns;
}

/* Either may have begun first, but they must share half of the shorter. */
static void try_shifts(const struct profile *profile, const struct ledger_process *process,
		       const call_list *ours, struct fit best[2])
{
	int64_t their_count = profile->calls.count, our_count = ours->count;
	int64_t fewest = MAX(FEWEST_PAIRS, MIN(MIN(their_count, our_count) / 2, MOST_PAIRS));

	for (int64_t shift = fewest - their_count; shift <= our_count - fewest; shift++) {
		int64_t theirs = MAX(-shift, 0), first = MAX(shift, 0);
		int64_t count = MIN(MIN(their_count - theirs, our_count - first), MOST_PAIRS);

		if (count < fewest)
			continue;

		struct fit fit = { misfit_ns(profile->calls.items + theirs, ours->items + first,
					     count),
				   .process = process };

		if (fit.misfit_ns < best[0].misfit_ns) {
			fit.ahead_ns = median_ahead_ns(profile->calls.items + theirs,
						       ours->items + first, count);
			best[1] = best[0];
			best[0] = fit;
		} else if (fit.misfit_ns < best[1].misfit_ns) {
			best[1] = fit;
		}
	}
}

static void release_calls(void *calls)
{
	free(((call_list *)calls)->items);
	free(calls);
}

bool profile_match(const struct ledger *ledger, struct profile *profile, int64_t *ahead_ns)
{
	struct table by_process = TABLE_OF(void *);
	struct fit best[2] = { { .misfit_ns = INFINITY }, { .misfit_ns = INFINITY } };

	list_calls(ledger, &by_process);
	vector_sort(&profile->calls, compare_calls);
	vector_for_each(&ledger->processes, process) {
		call_list *ours = table_get(&by_process, process);
		int rank = (*process)->who->world_rank;

		if (!ours || (profile->rank != UNKNOWN && rank != profile->rank &&
			      (rank != UNKNOWN || profile->is_rank_given)))
			continue;
		vector_sort(ours, compare_calls);
		try_shifts(profile, *process, ours, best);
	}
	table_clear(&by_process, release_calls);
	if (best[0].misfit_ns > MOST_MISFIT_NS || LEAD * best[0].misfit_ns > best[1].misfit_ns)
		return false;
	profile->process = best[0].process;
	*ahead_ns = best[0].ahead_ns;
	return true;
}
