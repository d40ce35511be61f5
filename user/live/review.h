/* Diagnoses the spans of one period after another, for ranks that are late or wrong. */
#ifndef LIVE_REVIEW_H
#define LIVE_REVIEW_H

#include "diagnosis/diagnosis.h"
#include "live/notices.h"

struct punctuality {
	size_t collectives; /* in which it was compared with other ranks */
	double late_ns;	    /* in all of them */
};

struct review {
	int64_t period_ns, began_ns;
	uint64_t lost_before;
	struct trace_start start;
	struct diagnosis diagnosis;

	/* Of the last whole period. */
	notice_list notices;
	struct table punctuality; /* by process */
};

struct review review_new(int64_t period_ns);

/* A sink's function. */
void review_add(void *context, struct event event);

/* Ends the period if it is over. `totals` is the end that the capture would have now. */
void review_tick(struct review *review, const struct roster *roster, struct trace_end totals);

/* Zeroed if it was compared with nobody. */
struct punctuality review_punctuality(const struct review *review, uint32_t process);

void review_free(struct review *review);

#endif
