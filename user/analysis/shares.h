/* The share of its traced time in which each process was communicating. */
#ifndef ANALYSIS_SHARES_H
#define ANALYSIS_SHARES_H

#include "analysis/costs.h"
#include "analysis/members.h"
#include "analysis/selection.h"

struct share {
	uint32_t process;
	struct label label;
	double traced_ns, communicating_ns;
	bool lower_bound; /* some of its calls have no time */
};

struct shares {
	VECTOR(struct share) rows; /* after shares_finish(), by rank */
	const struct share *lowest, *highest;
	double mean;

	struct table by_process;
	struct table kept_from_ns; /* by clock; more than 0 for a trace of the recent past */
};

struct shares shares_new(void);
void shares_add(struct shares *shares, const struct selection *selection, struct event event);
void shares_finish(struct shares *shares, const struct selection *selection,
		   const struct members *members, const struct costs *costs);
void shares_free(struct shares *shares);

static inline double share_fraction(const struct share *share)
{
	return share->communicating_ns / share->traced_ns;
}

/* Whether the span is a call that starts or ends a library, and so is not communication. */
bool span_is_setup(const struct span *span);

/* Of a request, only the call that made it keeps the program from its work. */
int64_t span_busy_ns(const struct span *span);

#endif
