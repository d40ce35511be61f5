#include "analysis/shares.h"

#include "analysis/coverage.h"

struct tally {
	uint32_t process, clock;
	int64_t from_ns, until_ns; /* what is known to have been traced */
	bool has_untimed;
	struct coverage *busy; /* NULL until something is timed */
};

struct shares shares_new(void)
{
	return (struct shares){ .by_process = TABLE_OF(uint64_t),
				.kept_from_ns = TABLE_OF(uint64_t) };
}

bool span_is_setup(const struct span *span)
{
	return span->category == SPAN_API &&
	       (strncmp(span->name, "MPI_Init", 8) == 0 || strcmp(span->name, "MPI_Finalize") == 0);
}

int64_t span_busy_ns(const struct span *span)
{
	if (span_has(span, SPAN_POST_NS))
		return span->numbers[SPAN_POST_NS];
	/* The call that this is part of has a span of its own. */
	if (span_has(span, SPAN_CALL) && span_says(span, SPAN_TIMING, TIMING_HOST))
		return 0;
	return span->end_ns - span->start_ns;
}

static struct tally *note_traced(struct shares *shares, uint32_t process, int64_t from_ns,
				 int64_t until_ns)
{
	struct tally *tally =
		table_obtain(&shares->by_process, &(uint64_t){ process }, sizeof(*tally));

	tally->from_ns = tally->process ? MIN(tally->from_ns, from_ns) : from_ns;
	tally->until_ns = MAX(tally->until_ns, until_ns);
	tally->process = process;
	return tally;
}

static void add_span(struct shares *shares, const struct selection *selection,
		     const struct span *span)
{
	struct tally *tally = note_traced(shares, span->process, span->start_ns, span->end_ns);

	tally->clock = span->clock;
	if (!span->words[SPAN_TIMING] || span_is_setup(span))
		return;
	if (span_says(span, SPAN_TIMING, TIMING_LAUNCH) && !span_has(span, SPAN_POST_NS)) {
		tally->has_untimed |= span->start_ns >= selection->from_ns &&
				      span->start_ns < selection->until_ns;
		return;
	}
	tally->busy = tally->busy ?: NEW(struct coverage);
	coverage_add(tally->busy, MAX(span->start_ns, selection->from_ns),
		     MIN(span->start_ns + span_busy_ns(span), selection->until_ns));
}

static int64_t *kept_from_ns(struct shares *shares, uint64_t clock)
{
	return table_obtain(&shares->kept_from_ns, &clock, sizeof(int64_t));
}

void shares_add(struct shares *shares, const struct selection *selection, struct event event)
{
	/* Which spans are the communicator's is known only at the end. */
	if (selection->comm)
		return;
	if (event.kind == EVENT_SPAN)
		add_span(shares, selection, event.span);
	else if (event.kind == EVENT_ATTACH)
		note_traced(shares, event.attach->process, event.attach->time_ns,
			    event.attach->time_ns);
	else if (event.kind == EVENT_WINDOW)
		note_traced(shares, event.window->process, event.window->from_ns,
			    event.window->until_ns);
	else if (event.kind == EVENT_END)
		*kept_from_ns(shares, event.end->clock) = event.end->from_ns;
}

static int compare_shares(const void *left, const void *right)
{
	const struct share *a = left, *b = right;

	return label_compare(&a->label, &b->label) ?: COMPARE(a->traced_ns, b->traced_ns);
}

void shares_finish(struct shares *shares, const struct selection *selection,
		   const struct members *members, const struct costs *costs)
{
	const struct tally *tally;

	table_for_each(&shares->by_process, tally) {
		if (!tally->busy)
			continue;

		int64_t from_ns = MAX(tally->from_ns,
				      MAX(selection->from_ns, *kept_from_ns(shares, tally->clock)));

		/* A trace of the recent past can have spans that began before it. */
		if (tally->busy->sum_ns)
			from_ns = MIN(from_ns, tally->busy->from_ns);

		double traced_ns = costs_live_ns(
			costs, tally->process, MIN(tally->until_ns, selection->until_ns) - from_ns);

		if (traced_ns > 0)
			vector_push(&shares->rows,
				    { tally->process, members_label(members, tally->process),
				      traced_ns, MIN(coverage_ns(tally->busy), traced_ns),
				      tally->has_untimed });
	}
	vector_sort(&shares->rows, compare_shares);
	vector_for_each(&shares->rows, share) {
		if (!shares->lowest || share_fraction(share) < share_fraction(shares->lowest))
			shares->lowest = share;
		if (!shares->highest || share_fraction(share) > share_fraction(shares->highest))
			shares->highest = share;
		shares->mean += share_fraction(share) / shares->rows.count;
	}
}

static void release_tally(void *value)
{
	free(((struct tally *)value)->busy);
	free(value);
}

void shares_free(struct shares *shares)
{
	table_clear(&shares->by_process, release_tally);
	table_clear(&shares->kept_from_ns, free);
	free(shares->rows.items);
}
