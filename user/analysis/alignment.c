/*
 * Nobody leaves a barrier, or an exchange among all, before everybody has entered it. So the same
 * one overlaps in time on any two ranks, and a shift is ruled out by one pair that does not. Ranks
 * are aligned only if exactly one shift is left for each.
 */
#include "analysis/alignment.h"

#include <stdio.h>
#include <string.h>

/* Ranks that share cores can overlap by chance for a thousand calls on end. */
enum { MOST_FOR_A_RANK = 2048, MOST_IN_ALL = 1 << 20, MOST_CANDIDATES = 8 };

struct alignment alignment_new(void)
{
	return (struct alignment){ .by_comm = TABLE_OF(uint64_t),
				   .by_rank = TABLE_OF(uint64_t[2]) };
}

static bool synchronises(const struct span *span)
{
	const char *op = span->words[SPAN_OP], *timing = span->words[SPAN_TIMING];

	if (!timing || strcmp(timing, TIMING_HOST) != 0 || span_has(span, SPAN_POST_NS) ||
	    span->unfinished || span->partial || span->failed || span->summed)
		return false;
	return strcmp(op, "barrier") == 0 ||
	       (strncmp(op, "all", 3) == 0 && span_has(span, SPAN_BYTES) &&
		span->numbers[SPAN_BYTES]);
}

static struct aligned_rank *rank_of(struct alignment *alignment, const struct span *span)
{
	uint64_t key[] = { span->numbers[SPAN_COMM], span->numbers[SPAN_RANK] };
	struct aligned_rank *rank = table_get(&alignment->by_rank, key);

	if (rank)
		return rank;

	struct aligned_comm *comm = table_obtain(&alignment->by_comm, key, sizeof(*comm));

	rank = table_obtain(&alignment->by_rank, key, sizeof(*rank));
	*rank = (struct aligned_rank){ .rank = key[1], .clock = span->clock };
	comm->comm = key[0];
	snprintf(comm->lib, sizeof(comm->lib), "%s", span->words[SPAN_LIB] ?: "");
	vector_push(&comm->ranks, rank);
	return rank;
}

void alignment_add(struct alignment *alignment, const struct span *span)
{
	if (!(span_has(span, SPAN_INDEX) || span_has(span, SPAN_SEQ)) ||
	    !span_has(span, SPAN_COMM) || !span_has(span, SPAN_RANK) || !span->words[SPAN_OP])
		return;

	struct aligned_rank *rank = rank_of(alignment, span);
	/* A rank that has `seq` gives no times, so among ranks that have `index` it is unaligned.
	 */
	uint64_t index = span_has(span, SPAN_INDEX) ? span->numbers[SPAN_INDEX] : MOST_FOR_A_RANK;

	rank->has_index |= span_has(span, SPAN_INDEX);
	/* A second capture of the rank has counted afresh. */
	if (span->clock != rank->clock)
		rank->clock = SIZE_MAX;
	if (index >= MOST_FOR_A_RANK)
		return;
	for (; rank->first.count <= index && alignment->kept < MOST_IN_ALL; alignment->kept++)
		vector_push(&rank->first, { 0 });
	if (index < rank->first.count)
		rank->first.items[index] = (struct collective){ span->start_ns, span->end_ns,
								hash_text(span->words[SPAN_OP]) | 1,
								synchronises(span) };
}

static bool overlap(const struct collective *a, const struct collective *b)
{
	return a->start_ns <= b->end_ns && b->start_ns <= a->end_ns;
}

static bool is_possible(const struct aligned_rank *reference, const struct aligned_rank *rank,
			int64_t shift)
{
	for (size_t index = MAX(-shift, 0);
	     index < rank->first.count && index + shift < reference->first.count; index++) {
		const struct collective *ours = &rank->first.items[index],
					*theirs = &reference->first.items[index + shift];

		if ((ours->op && theirs->op && ours->op != theirs->op) ||
		    (ours->synchronises && theirs->synchronises && !overlap(ours, theirs)))
			return false;
	}
	return true;
}

/* Another rank may have entered the first before the attach, but not the second. */
static const struct collective *anchor_of(const struct aligned_rank *rank)
{
	size_t seen = 0;

	vector_for_each(&rank->first, collective)
		if (collective->synchronises && ++seen == 2)
			return collective;
	return NULL;
}

static bool find_shift(const struct aligned_rank *reference, struct aligned_rank *rank)
{
	const struct collective *anchor = anchor_of(reference);
	size_t candidates = 0, possible = 0;

	if (!anchor || rank->clock != reference->clock || rank->clock == SIZE_MAX)
		return false;
	vector_for_each(&rank->first, collective) {
		int64_t shift =
			(anchor - reference->first.items) - (collective - rank->first.items);

		if (collective->op != anchor->op || !overlap(collective, anchor))
			continue;
		if (++candidates > MOST_CANDIDATES)
			return false;
		if (is_possible(reference, rank, shift)) {
			rank->shift = shift;
			possible++;
		}
	}
	return possible == 1;
}

static int compare_ranks(const void *left, const void *right)
{
	const struct aligned_rank *const *a = left, *const *b = right;

	return ((*a)->rank > (*b)->rank) - ((*a)->rank < (*b)->rank);
}

static int compare_comms(const void *left, const void *right)
{
	const struct aligned_comm *const *a = left, *const *b = right;

	return ((*a)->comm > (*b)->comm) - ((*a)->comm < (*b)->comm);
}

void alignment_finish(struct alignment *alignment)
{
	struct aligned_comm *comm;

	table_for_each(&alignment->by_comm, comm) {
		bool has_index = false;

		vector_for_each(&comm->ranks, rank)
			has_index |= (*rank)->has_index;
		if (!has_index || comm->ranks.count < 2)
			continue;
		qsort(comm->ranks.items, comm->ranks.count, sizeof(void *), compare_ranks);
		comm->is_aligned = true;
		for (size_t i = 1; comm->is_aligned && i < comm->ranks.count; i++)
			comm->is_aligned = find_shift(comm->ranks.items[0], comm->ranks.items[i]);
		vector_push(&alignment->comms, comm);
	}
	if (alignment->comms.count)
		qsort(alignment->comms.items, alignment->comms.count, sizeof(void *),
		      compare_comms);
}

static void release_comm(void *value)
{
	struct aligned_comm *comm = value;

	vector_for_each(&comm->ranks, rank)
		free((*rank)->first.items);
	free(comm->ranks.items);
	free(comm);
}

void alignment_free(struct alignment *alignment)
{
	table_clear(&alignment->by_comm, release_comm);
	table_clear(&alignment->by_rank, free);
	free(alignment->comms.items);
}
