/*
 * PyTorch can put a collective on the thread that began it, across the ends of that thread's other
 * spans. Perfetto drops such a span, so it moves to the first further lane on which it nests.
 */
#include "merge/stages.h"

enum { MOST_LANES = 32 };

static int compare_places(const void *left, const void *right)
{
	const struct profiled_span *a = left, *b = right;

	return COMPARE(a->pid, b->pid) ?: COMPARE(a->tid, b->tid) ?: COMPARE(a->start_ns, b->start_ns)
	       ?: COMPARE(b->end_ns, a->end_ns) ?: COMPARE(a->order, b->order);
}

typedef VECTOR(int64_t) end_stack;

static bool nests(end_stack *open, const struct profiled_span *span)
{
	while (open->count && open->items[open->count - 1] <= span->start_ns)
		open->count--;
	return !open->count || span->end_ns <= open->items[open->count - 1];
}

void profile_find_lanes(struct profile *profile)
{
	end_stack open[MOST_LANES] = { 0 };

	profile->lanes = must(calloc(profile->spans.count + 1, sizeof(*profile->lanes)));
	vector_sort(&profile->spans, compare_places);
	vector_for_each(&profile->spans, span) {
		bool is_first = span == profile->spans.items || span->pid != span[-1].pid ||
				span->tid != span[-1].tid;
		size_t lane = 0;

		for (size_t i = 0; is_first && i < MOST_LANES; i++)
			open[i].count = 0;
		while (!nests(&open[lane], span) && lane + 1 < MOST_LANES)
			lane++;
		vector_push(&open[lane], span->end_ns);
		profile->lanes[span->order] = lane;
	}
	for (size_t i = 0; i < MOST_LANES; i++)
		free(open[i].items);
}
