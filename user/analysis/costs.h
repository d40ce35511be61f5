/* What tracing cost each process, and for how much of the time it had probes. */
#ifndef ANALYSIS_COSTS_H
#define ANALYSIS_COSTS_H

#include "analysis/members.h"
#include "analysis/selection.h"

/* A user is warned of more than this share of a process's time. */
#define HIGH_OVERHEAD 0.05

struct process_cost {
	uint32_t process;
	struct label label;
	uint64_t hits;
	double cost_ns, traced_ns, live_ns;
	size_t gaps;
	bool is_metered; /* older traces do not say */
};

struct costs {
	/* After costs_finish(): */
	VECTOR(struct process_cost) rows; /* of those that were metered, by rank */
	const struct process_cost *lowest, *highest;
	size_t most_gaps;    /* that a budget left in any process */
	double coverage;     /* the share of such processes' time that is in windows */
	bool windows_slowed; /* so much that scaling falls well short */

	double budget; /* the largest, or 0 */
	struct table by_process;
	struct table kept_from_ns; /* by clock; more than 0 for a trace of the recent past */
};

struct costs costs_new(void);
void costs_add(struct costs *costs, const struct selection *selection, struct event event);
void costs_finish(struct costs *costs, const struct selection *selection,
		  const struct members *members);
void costs_free(struct costs *costs);

/* After costs_finish(): the time that it had probes, or `otherwise_ns` if it always had. */
double costs_live_ns(const struct costs *costs, uint32_t process, double otherwise_ns);

/* After costs_finish(): from what was seen in its windows to all of its time. */
double costs_scale(const struct costs *costs, uint32_t process);

static inline double cost_share(const struct process_cost *cost)
{
	return cost->cost_ns / cost->traced_ns;
}

#endif
