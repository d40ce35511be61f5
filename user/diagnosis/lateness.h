/* What every way of judging an arrival shares: a rank's own lateness, and its host and links. */
#ifndef DIAGNOSIS_LATENESS_H
#define DIAGNOSIS_LATENESS_H

#include "diagnosis/arrivals.h"

/* What a punctual rank did. */
struct norm {
	double time_ns, own_ns;
};

/* The ranks that the library takes to be on one host. */
typedef VECTOR(struct arrival *) host_ranks;

double common_time(const struct arrival *rank, int64_t time_ns);

/* The part of an interval that the rank did not spend in earlier tasks. */
double own_time_between(const struct arrivals *arrivals, const struct arrival *rank, double from_ns,
			double until_ns);

const struct entry *previous_entry(const struct arrival *rank);

/* Not the median, as a whole host or a culprit's victims can be half of the ranks. */
double take_lower_quartile(struct arrivals *arrivals);

bool times_differ(const struct arrivals *arrivals);

/* In a large job, ranks spread evenly over it stand for all. */
struct norm norm_of(struct arrivals *arrivals);

double lateness_of(const struct arrivals *arrivals, struct arrival *rank, double time_ns,
		   struct norm norm);

/* Clears all but the last, and returns the very last, or NULL. */
struct arrival *keep_last(struct arrivals *arrivals);

void clear_lateness(struct arrivals *arrivals);

/* Judges launches against the ranks' `time_ns`. */
struct arrival *find_late_launch(struct arrivals *arrivals);

/* Only those who were still in the collective when the last rank came have waited for it. */
void count_cost(struct arrivals *arrivals, const struct arrival *last, double came_ns);

void sort_by_host(struct arrivals *arrivals);

/* Steps `host`, which starts zeroed, through `by_host`. */
bool next_host(const struct arrivals *arrivals, host_ranks *host);

/* The op at the other end of the link, or NULL. */
const struct proxy_op *counterpart(const struct arrivals *arrivals, const struct arrival *rank,
				   const struct proxy_op *op, const struct arrival **peer);

#endif
