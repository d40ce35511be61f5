/*
 * A rank is late by the lesser of two amounts: how far it arrives behind the others, and how much
 * more time than they it has spent outside the library since they last met. The second clears a
 * rank that waited in another communicator, in a receive or in the previous collective.
 *
 * Ranks do not meet in a broadcast or a reduce. There, a rank's time outside the library counts
 * from its own previous collective.
 */
#include "diagnosis/lateness.h"

#include <math.h>

/* Those who are at least this late, against the latest, count as last too. */
#define NEARLY 0.75

double common_time(const struct arrival *rank, int64_t time_ns)
{
	return ledger_time(rank->seat->process->trace, time_ns);
}

static int compare_values(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

double take_lower_quartile(struct arrivals *arrivals)
{
	size_t count = arrivals->values.count;

	vector_sort(&arrivals->values, compare_values);
	arrivals->values.count = 0;
	return count ? arrivals->values.items[(count - 1) / 4] : INFINITY;
}

double own_time_between(const struct arrivals *arrivals, const struct arrival *rank, double from_ns,
			double until_ns)
{
	if (until_ns <= from_ns)
		return 0;
	return fmax(until_ns - from_ns -
			    activity_busy_ns(arrivals->activity, rank->seat, rank->entry->launch_ns,
					     from_ns, until_ns),
		    0);
}

const struct entry *previous_entry(const struct arrival *rank)
{
	ptrdiff_t at = rank->entry - rank->seat->entries.items;

	return at > 0 ? &rank->seat->entries.items[at - 1] : NULL;
}

static double own_time(const struct arrivals *arrivals, const struct arrival *rank, double time_ns)
{
	const struct entry *previous = arrivals->synchronises ? NULL : previous_entry(rank);
	double from_ns = !previous ? arrivals->met_ns
				   : common_time(rank, previous->is_request ? previous->launch_ns
									    : previous->end_ns);

	return own_time_between(arrivals, rank, from_ns, time_ns);
}

bool times_differ(const struct arrivals *arrivals)
{
	double first_ns = INFINITY, last_ns = -INFINITY;

	vector_for_each(&arrivals->ranks, rank)
		if (isfinite(rank->time_ns)) {
			first_ns = fmin(first_ns, rank->time_ns);
			last_ns = fmax(last_ns, rank->time_ns);
		}
	return last_ns - first_ns >= LEAST_DELAY_NS;
}

struct norm norm_of(struct arrivals *arrivals)
{
	enum { ENOUGH = 61 };
	const struct arrival *chosen[ENOUGH];
	size_t known = 0, passed = 0, count = 0;
	struct norm norm;

	vector_for_each(&arrivals->ranks, rank)
		known += isfinite(rank->time_ns);
	vector_for_each(&arrivals->ranks, rank)
		if (isfinite(rank->time_ns) && passed++ * ENOUGH >= count * known)
			chosen[count++] = rank;
	for (size_t i = 0; i < count; i++)
		vector_push(&arrivals->values, chosen[i]->time_ns);
	norm.time_ns = take_lower_quartile(arrivals);
	for (size_t i = 0; i < count; i++)
		vector_push(&arrivals->values, own_time(arrivals, chosen[i], chosen[i]->time_ns));
	norm.own_ns = take_lower_quartile(arrivals);
	return norm;
}

double lateness_of(const struct arrivals *arrivals, struct arrival *rank, double time_ns,
		   struct norm norm)
{
	double behind_ns = time_ns - norm.time_ns;

	if (!(behind_ns >= LEAST_DELAY_NS))
		return 0;

	double own_ns = own_time(arrivals, rank, time_ns) - norm.own_ns;

	/* How far it is behind may have built up over many collectives. */
	if (!arrivals->synchronises)
		return fmax(fmin(behind_ns, own_ns), 0);
	rank->is_victim |= own_ns < behind_ns / 2;
	return own_ns < behind_ns / 2 ? 0 : fmin(behind_ns, own_ns);
}

struct arrival *keep_last(struct arrivals *arrivals)
{
	struct arrival *last = arrivals->ranks.items;
	bool any_is_sure = false;

	vector_for_each(&arrivals->ranks, rank)
		if (rank->late_ns > last->late_ns)
			last = rank;

	double least_ns = fmax(NEARLY * last->late_ns, LEAST_DELAY_NS);

	vector_for_each(&arrivals->ranks, rank)
		any_is_sure |= rank->late_ns >= least_ns && rank->is_sure;
	last = NULL;
	vector_for_each(&arrivals->ranks, rank) {
		if (rank->late_ns < least_ns || rank->is_sure < any_is_sure)
			rank->late_ns = 0;
		else if (!last || rank->late_ns > last->late_ns)
			last = rank;
	}
	return last;
}

void clear_lateness(struct arrivals *arrivals)
{
	vector_for_each(&arrivals->ranks, rank)
		rank->late_ns = 0;
}

struct arrival *find_late_launch(struct arrivals *arrivals)
{
	clear_lateness(arrivals);
	if (!times_differ(arrivals))
		return NULL;

	struct norm norm = norm_of(arrivals);

	vector_for_each(&arrivals->ranks, rank) {
		rank->late_ns = lateness_of(arrivals, rank, rank->launch_ns, norm);
		rank->is_sure = true;
	}
	return keep_last(arrivals);
}

void count_cost(struct arrivals *arrivals, const struct arrival *last, double came_ns)
{
	double sum_ns = 0, most_ns = 0;
	size_t others = 0;

	vector_for_each(&arrivals->ranks, rank) {
		double waited_ns = fmin(came_ns - rank->time_ns, last->late_ns);
		bool stayed = arrivals->synchronises ||
			      (isfinite(rank->end_ns) && rank->end_ns >= came_ns);

		others += !rank->late_ns;
		if (!rank->late_ns && stayed && waited_ns > 0) {
			sum_ns += waited_ns;
			most_ns = fmax(most_ns, waited_ns);
		}
	}
	if (most_ns < LEAST_DELAY_NS)
		clear_lateness(arrivals);
	else
		arrivals->cost_ns = sum_ns / others;
}

int compare_hosts(const struct seat *a, const struct seat *b)
{
	return COMPARE(a->node, b->node)
		       ?: a->node != UNKNOWN ? 0
					     : strcmp(a->process->who->host, b->process->who->host);
}

static int compare_by_host(const void *left, const void *right)
{
	return compare_hosts((*(struct arrival *const *)left)->seat,
			     (*(struct arrival *const *)right)->seat);
}

bool next_host(const struct arrivals *arrivals, host_ranks *host)
{
	struct arrival **end = arrivals->by_host.items + arrivals->by_host.count;

	host->items = host->items ? host->items + host->count : arrivals->by_host.items;
	host->count = 0;
	while (host->items + host->count < end &&
	       compare_by_host(host->items, host->items + host->count) == 0)
		host->count++;
	return host->count;
}

static int compare_to_rank(const void *arrival, const void *rank)
{
	return COMPARE(((const struct arrival *)arrival)->seat->rank, *(const int32_t *)rank);
}

const struct proxy_op *counterpart(const struct arrivals *arrivals, const struct arrival *rank,
				   const struct proxy_op *op, const struct arrival **peer)
{
	enum { MOST_OPS = 1024 };
	size_t at = vector_lower_bound(&arrivals->ranks, &op->peer, compare_to_rank);

	if (at == arrivals->ranks.count)
		return NULL;
	*peer = &arrivals->ranks.items[at];
	for (size_t i = 0; (*peer)->seat->rank == op->peer && i < MIN((*peer)->op_count, MOST_OPS);
	     i++) {
		const struct proxy_op *other = &(*peer)->ops[i];

		if (other->sends != op->sends && other->channel == op->channel &&
		    other->peer == rank->seat->rank)
			return other;
	}
	return NULL;
}

void sort_by_host(struct arrivals *arrivals)
{
	arrivals->by_host.count = 0;
	vector_for_each(&arrivals->ranks, rank)
		vector_push(&arrivals->by_host, rank);
	vector_sort(&arrivals->by_host, compare_by_host);
}
