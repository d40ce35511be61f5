/*
 * A meeting is a synchronising collective that is in several traces. Starting from one trace, each
 * in turn is fitted to what those before it say of its meetings, and then adds what it knows,
 * widened by its own error. So errors hold along any chain of communicators.
 */
#include <math.h>

#include "analysis/ledger.h"
#include "analysis/ledger_line.h"

/* A trace's part in a meeting, in its own time. What none of its ranks showed is infinite. */
struct visit {
	size_t meeting;
	double opened_ns, closed_ns; /* by the last of its ranks, and by the first */
};

struct clock {
	struct ledger_trace *trace;
	VECTOR(struct visit) visits;
	double from_ns, until_ns;
	struct clock *reference; /* once it is fitted */
	struct line line;
	bool is_queued;
	size_t followers; /* of a reference */
	bool is_outvoted;
	bool is_news;	    /* of a reference: it relates traces that an earlier merge did not */
	bool is_superseded; /* as an earlier merge's reference */
};

/* On the reference's clock. */
struct meeting {
	size_t first_guest, guests;
	const struct clock *reference, *closer;
	double opened_ns, closed_ns; /* nobody closed before the one, or opened after the other */
	double likely_closed_ns;
	bool has_invited;
};

typedef VECTOR(struct clock *) clock_list;

struct fitting {
	struct table clocks;
	VECTOR(struct meeting) meetings;
	clock_list guests;
};

static struct clock *clock_of(struct fitting *fitting, struct ledger_trace *trace)
{
	struct clock *clock = table_obtain(&fitting->clocks, &trace, sizeof(*clock));

	if (!clock->trace)
		*clock = (struct clock){ .trace = trace, .from_ns = INFINITY };
	return clock;
}

static void note_part(struct fitting *fitting, const struct part *part)
{
	struct clock *clock = clock_of(fitting, part->seat->process->trace);
	size_t meeting = fitting->meetings.count, count = clock->visits.count;
	struct visit *visit = count ? &clock->visits.items[count - 1] : NULL;

	if (!visit || visit->meeting != meeting) {
		visit = vector_push(&clock->visits, { meeting, -INFINITY, INFINITY });
		vector_push(&fitting->guests, clock);
	}
	/* Nor can any rank close before this one's data has begun to move. */
	visit->opened_ns =
		MAX(visit->opened_ns, (double)part->entry->start_ns + MAX(part->entry->wait_ns, 0));
	if (entry_closes(part->entry))
		visit->closed_ns = MIN(visit->closed_ns, part->entry->end_ns);
}

/* After a mismatch, ranks can be fed each other's wrong data and end at any time. */
static bool note_meeting(void *context, const struct matched *matched)
{
	struct fitting *fitting = context;
	size_t first = fitting->guests.count;

	vector_for_each(&matched->parts, part)
		if (!entries_agree(matched->parts.items[0].entry, part->entry))
			return false;
	vector_for_each(&matched->parts, part)
		if (entry_opens(part->entry))
			note_part(fitting, part);
	if (fitting->guests.count == first + 1)
		fitting->guests.items[--fitting->guests.count]->visits.count--;
	else if (fitting->guests.count > first)
		vector_push(&fitting->meetings, { first, .guests = fitting->guests.count - first });
	return true;
}

static bool spans_traces(const struct ledger_comm *comm)
{
	vector_for_each(&comm->seats, seat)
		if ((*seat)->process->trace != comm->seats.items[0]->process->trace)
			return true;
	return false;
}

static double corrected(const struct clock *clock, double time_ns)
{
	return time_ns + clock->line.offset_ns + clock->line.slope * time_ns;
}

static double margin_at(const struct clock *clock, const double at_ends_ns[2], double time_ns)
{
	double length_ns = clock->until_ns - clock->from_ns;
	double share = length_ns > 0 ? (time_ns - clock->from_ns) / length_ns : 0;

	return at_ends_ns[0] + (at_ends_ns[1] - at_ends_ns[0]) * share;
}

static void testify(struct fitting *fitting, const struct clock *clock)
{
	vector_for_each(&clock->visits, visit) {
		struct meeting *meeting = &fitting->meetings.items[visit->meeting];

		if (meeting->reference != clock->reference)
			*meeting = (struct meeting){ meeting->first_guest, meeting->guests,
						     clock->reference, .opened_ns = -INFINITY,
						     .closed_ns = INFINITY };
		meeting->opened_ns =
			MAX(meeting->opened_ns,
			    corrected(clock, visit->opened_ns) -
				    margin_at(clock, clock->line.below_ns, visit->opened_ns));
		if (isinf(visit->closed_ns))
			continue;
		meeting->closed_ns =
			MIN(meeting->closed_ns,
			    corrected(clock, visit->closed_ns) +
				    margin_at(clock, clock->line.above_ns, visit->closed_ns));
		if (!meeting->closer || meeting->closer == clock) {
			meeting->closer = clock;
			meeting->likely_closed_ns = corrected(clock, visit->closed_ns);
		}
	}
}

/* Ranks arrive when they like, but leave at about the same time. */
static bool fit(const struct fitting *fitting, const struct clock *clock,
		const struct clock *reference, struct line *line)
{
	struct line_evidence evidence = { .from_ns = clock->from_ns, .until_ns = clock->until_ns };

	vector_for_each(&clock->visits, visit) {
		const struct meeting *meeting = &fitting->meetings.items[visit->meeting];
		double opened_ns = visit->opened_ns, closed_ns = visit->closed_ns;

		if (meeting->reference != reference)
			continue;
		if (meeting->closer)
			vector_push(&evidence.at_most,
				    { opened_ns, meeting->closed_ns - opened_ns });
		if (isinf(closed_ns))
			continue;
		vector_push(&evidence.at_least, { closed_ns, meeting->opened_ns - closed_ns });
		if (meeting->closer && meeting->closer != clock)
			vector_push(&evidence.about,
				    { closed_ns, meeting->likely_closed_ns - closed_ns });
	}

	bool fitted = line_fit(&evidence, line);

	free(evidence.at_least.items);
	free(evidence.at_most.items);
	free(evidence.about.items);
	return fitted;
}

static void invite_guests(struct fitting *fitting, const struct clock *clock, clock_list *queue)
{
	vector_for_each(&clock->visits, visit) {
		struct meeting *meeting = &fitting->meetings.items[visit->meeting];

		for (size_t i = 0; !meeting->has_invited && i < meeting->guests; i++) {
			struct clock *guest = fitting->guests.items[meeting->first_guest + i];

			if (!guest->is_queued)
				vector_push(queue, guest)[0]->is_queued = true;
		}
		meeting->has_invited = true;
	}
}

/* A second sweep helps a trace that was reached by few meetings, and has many with later ones. */
static void spread_from(struct fitting *fitting, struct clock *reference)
{
	enum { SWEEPS = 2 };
	const double worthwhile = 0.75;
	clock_list queue = { 0 };

	reference->reference = reference;
	reference->is_queued = true;
	reference->line =
		(struct line){ reference->trace->offset_ns, .slope = reference->trace->drift };
	testify(fitting, reference);
	invite_guests(fitting, reference, &queue);
	for (int sweep = 0; sweep < SWEEPS; sweep++)
		for (size_t i = 0; i < queue.count; i++) {
			struct clock *clock = queue.items[i];
			struct line line;

			if (!fit(fitting, clock, reference, &line) ||
			    (clock->reference &&
			     line.error_ns >= worthwhile * clock->line.error_ns))
				continue;
			reference->followers += !clock->reference;
			clock->reference = reference;
			clock->line = line;
			testify(fitting, clock);
			invite_guests(fitting, clock, &queue);
		}
	vector_for_each(&queue, clock)
		(*clock)->is_queued = (*clock)->reference;
	free(queue.items);
}

/* Errors against different references cannot be added, so a communicator keeps one of them. */
static void outvote(struct fitting *fitting, const struct ledger_comm *comm)
{
	struct clock *largest = NULL;

	vector_for_each(&comm->seats, seat) {
		struct clock *reference = clock_of(fitting, (*seat)->process->trace)->reference;

		if (!reference || reference == largest)
			continue;
		if (largest && reference->followers <= largest->followers) {
			reference->is_outvoted = true;
			continue;
		}
		if (largest)
			largest->is_outvoted = true;
		largest = reference;
	}
}

static bool is_fitted(const struct clock *clock)
{
	return clock->reference && clock->reference->followers;
}

static void publish(const struct clock *clock)
{
	struct ledger_trace *trace = clock->trace;

	trace->error_ns = UNKNOWN;
	trace->reference = NULL;
	if (!is_fitted(clock))
		return;
	trace->offset_ns = clock->line.offset_ns;
	trace->drift = clock->line.slope;
	if (clock->reference->is_outvoted)
		return;
	trace->error_ns = clock->line.error_ns;
	trace->reference = clock->reference->trace;
}

static struct clock *earlier_reference(const struct fitting *fitting, const struct clock *clock)
{
	return clock->trace->earlier.has_reference
		       ? table_get(&fitting->clocks, &clock->trace->reference)
		       : NULL;
}

/*
 * What an earlier merge found may rest on collectives that have since been left out. It stays
 * unless the fit relates one of its traces to another.
 */
static void publish_news(struct fitting *fitting, const struct ledger *ledger)
{
	struct clock *clock;

	vector_for_each(&ledger->traces, trace)
		clock_of(fitting, *trace);
	table_for_each(&fitting->clocks, clock)
		if (is_fitted(clock))
			clock->reference->is_news |=
				!clock->trace->earlier.has_reference ||
				clock->trace->reference != clock->reference->trace->reference;
	table_for_each(&fitting->clocks, clock)
		if (is_fitted(clock) && clock->reference->is_news &&
		    earlier_reference(fitting, clock))
			earlier_reference(fitting, clock)->is_superseded = true;
	table_for_each(&fitting->clocks, clock)
		if (!earlier_reference(fitting, clock) ||
		    earlier_reference(fitting, clock)->is_superseded)
			publish(clock);
}

static void release_clock(void *value)
{
	free(((struct clock *)value)->visits.items);
	free(value);
}

void ledger_fit_clocks(struct ledger *ledger)
{
	struct fitting fitting = { .clocks = TABLE_OF(void *) };

	if (ledger->traces.count < 2)
		return;
	vector_for_each(&ledger->processes, process) {
		struct clock *clock = clock_of(&fitting, (*process)->trace);

		clock->from_ns = MIN(clock->from_ns, (*process)->from_ns);
		clock->until_ns = MAX(clock->until_ns, (*process)->until_ns);
	}
	vector_for_each(&ledger->comms, comm)
		if (spans_traces(*comm))
			comm_match(*comm, note_meeting, &fitting);
	/* By world rank, so that the order of the files does not matter. */
	vector_for_each(&ledger->processes, process) {
		struct clock *clock = clock_of(&fitting, (*process)->trace);

		if (!clock->reference && clock->visits.count)
			spread_from(&fitting, clock);
	}
	vector_for_each(&ledger->comms, comm)
		outvote(&fitting, *comm);
	publish_news(&fitting, ledger);
	table_clear(&fitting.clocks, release_clock);
	free(fitting.meetings.items);
	free(fitting.guests.items);
}
