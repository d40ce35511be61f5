#include "live/review.h"

#include "diagnosis/arrivals.h"

/* Collectives of each rank. */
enum { MOST_REMEMBERED = 2048 };

struct review review_new(int64_t period_ns)
{
	return (struct review){ period_ns, .diagnosis = diagnosis_new(SELECT_ALL, MOST_REMEMBERED),
				.punctuality = TABLE_OF(uint64_t) };
}

void review_add(void *context, struct event event)
{
	struct review *review = context;

	if (event.kind == EVENT_START)
		review->start = *event.start;
	diagnosis_add(&review->diagnosis, event);
}

struct judge {
	struct arrivals arrivals;
	struct table *punctuality;
};

static bool add_arrivals(void *context, const struct matched *matched)
{
	struct judge *judge = context;

	if (!arrivals_judge(&judge->arrivals, matched))
		return true;
	vector_for_each(&judge->arrivals.ranks, rank) {
		struct punctuality *sum =
			table_obtain(judge->punctuality, &(uint64_t){ rank->seat->process->number },
				     sizeof(*sum));

		sum->collectives++;
		sum->late_ns += rank->late_ns;
	}
	return true;
}

/* A span is delivered only once it is over, so what these say of waits is left to readings. */
static bool shows_in_spans(enum finding_kind kind)
{
	return kind == FOUND_MISMATCH || kind == FOUND_STRAGGLER || kind == FOUND_SLOW_LINK;
}

static void conclude(struct review *review, struct trace_end end)
{
	struct diagnosis *diagnosis = &review->diagnosis;

	end.lost -= review->lost_before;
	diagnosis_add(diagnosis, (struct event){ EVENT_END, .end = &end });
	diagnosis_finish(diagnosis);
	vector_for_each(&diagnosis->findings.list, finding)
		if (shows_in_spans((*finding)->kind))
			notices_add(&review->notices, *finding);
	vector_for_each(&diagnosis->ledger.comms, comm) {
		struct judge judge = { { .activity = &diagnosis->activity }, &review->punctuality };

		comm_match(*comm, add_arrivals, &judge);
		arrivals_free(&judge.arrivals);
	}
}

void review_tick(struct review *review, const struct roster *roster, struct trace_end totals)
{
	if (totals.time_ns - review->began_ns < review->period_ns)
		return;
	notices_clear(&review->notices);
	table_clear(&review->punctuality, free);
	conclude(review, totals);
	diagnosis_free(&review->diagnosis);

	review->diagnosis = diagnosis_new(SELECT_ALL, MOST_REMEMBERED);
	review->began_ns = totals.time_ns;
	review->lost_before = totals.lost;
	review_add(review, (struct event){ EVENT_START, .start = &review->start });
	roster_introduce(roster, (struct sink){ review_add, review });
}

struct punctuality review_punctuality(const struct review *review, uint32_t process)
{
	const struct punctuality *sum = table_get(&review->punctuality, &(uint64_t){ process });

	return sum ? *sum : (struct punctuality){ 0 };
}

void review_free(struct review *review)
{
	notices_clear(&review->notices);
	table_clear(&review->punctuality, free);
	diagnosis_free(&review->diagnosis);
}
