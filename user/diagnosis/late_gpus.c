/*
 * Without GPU time, a GPU's arrival shows only in what its host sends:
 *
 *   - In a ring every rank begins by sending a chunk of its own, so a late first send is a late
 *     GPU. A host with k ranks can send k chunks with no input. If it runs dry sooner, one of
 *     them is late.
 *   - In a tree, a host sends once all of its GPUs and its inputs are there. Any early send clears
 *     it, and so does an input that came just before its first send.
 *   - In a chain, a late host is one that sits on its input. The first host has none, and its wait
 *     looks the same as work that every GPU does.
 */
#include "diagnosis/late_gpus.h"

#include <math.h>

/* Sampled times that are closer than this cannot be put in order. */
#define TIE_NS (0.4 * NS_PER_MS)

static double op_onset_ns(const struct arrival *rank, const struct proxy_op *op)
{
	return common_time(rank, op_onset(op));
}

/* How long a rank of a ring lacked chunks that its own host owed it. */
static double dry_spell(const struct arrivals *arrivals, const struct arrival *rank,
			size_t host_size)
{
	double longest_ns = 0;

	for (const struct proxy_op *op = rank->ops; op < rank->ops + rank->op_count; op++) {
		const struct arrival *peer;

		if (!op->sends || op->stall_step >= host_size << rank->task->halves_chunks)
			continue;

		const struct proxy_op *receive = counterpart(arrivals, rank, op, &peer);

		/* A send that a full receiver declines looks like one with nothing to send. */
		if (receive && receive->stall_ns < op->stall_ns / 2)
			longest_ns = fmax(longest_ns, op->stall_ns);
	}
	return longest_ns;
}

/* It is the whole host's lateness, so one rank that waited elsewhere accounts for it. */
static void blame_host(struct arrivals *arrivals, const host_ranks *host, double time_ns,
		       struct norm norm, bool is_sure)
{
	double late_ns = INFINITY, early_ns = time_ns - LEAST_DELAY_NS / 2;

	vector_for_each(host, rank)
		if ((*rank)->sent_ns >= early_ns || !isfinite((*rank)->sent_ns))
			late_ns = fmin(late_ns, lateness_of(arrivals, *rank, time_ns, norm));
	vector_for_each(host, rank)
		if ((*rank)->sent_ns >= early_ns && late_ns > (*rank)->late_ns) {
			(*rank)->late_ns = late_ns;
			(*rank)->is_sure = is_sure;
		}
}

static void time_ring(struct arrivals *arrivals)
{
	for (host_ranks host = { 0 }; next_host(arrivals, &host);)
		vector_for_each(&host, rank)
			if ((*rank)->sent_is_observed && host.count > 1)
				(*rank)->time_ns += dry_spell(arrivals, *rank, host.count);
}

static void blame_ring(struct arrivals *arrivals, struct norm norm)
{
	for (host_ranks host = { 0 }; next_host(arrivals, &host);) {
		double dry_until_ns = -INFINITY;

		vector_for_each(&host, each) {
			struct arrival *rank = *each;

			if (!rank->sent_is_observed)
				continue;
			rank->late_ns = lateness_of(arrivals, rank, rank->sent_ns, norm);
			rank->is_sure = true;
			if (rank->time_ns - rank->sent_ns >= LEAST_DELAY_NS)
				dry_until_ns = fmax(dry_until_ns, rank->time_ns);
		}
		if (isfinite(dry_until_ns))
			blame_host(arrivals, &host, dry_until_ns, norm, false);
	}
}

/* Returns when the last input that a send at `sent_ns` may have needed was there for certain. */
static double inputs_until(const struct arrivals *arrivals, const struct arrival *rank,
			   double sent_ns, bool *has_tie)
{
	double until_ns = -INFINITY;

	for (const struct proxy_op *op = rank->ops; op < rank->ops + rank->op_count; op++) {
		double came_ns = op_onset_ns(rank, op);
		const struct arrival *peer;

		if (op->sends)
			continue;
		if (came_ns > sent_ns + TIE_NS) {
			*has_tie |= !op->has_wait;
			continue;
		}

		const struct proxy_op *send = counterpart(arrivals, rank, op, &peer);

		/* Otherwise it may be the answer to that very send. */
		if (came_ns < sent_ns - TIE_NS || !send ||
		    op_onset_ns(peer, send) < sent_ns - LEAST_DELAY_NS / 2)
			until_ns = fmax(until_ns, came_ns);
		else
			*has_tie = true;
	}
	return until_ns;
}

static void blame_tree(struct arrivals *arrivals, struct norm norm)
{
	bool sees_all = arrivals->ranks.count == (size_t)arrivals->ranks.items->seat->comm->nranks;
	bool is_observed = false;

	for (host_ranks host = { 0 }; next_host(arrivals, &host);) {
		double sent_ns = INFINITY, fed_ns = -INFINITY;
		bool has_tie = false, has_gap = false;

		vector_for_each(&host, rank) {
			sent_ns = fmin(sent_ns, (*rank)->sent_ns);
			has_gap |= isfinite((*rank)->sent_ns) && !(*rank)->sent_is_observed;
		}
		if (!isfinite(sent_ns) || sent_ns - norm.time_ns < LEAST_DELAY_NS)
			continue;
		vector_for_each(&host, rank)
			fed_ns = fmax(fed_ns, inputs_until(arrivals, *rank, sent_ns, &has_tie));
		blame_host(arrivals, &host, sent_ns,
			   (struct norm){ fmax(norm.time_ns, fed_ns), norm.own_ns },
			   !has_tie && !has_gap && host.count == 1 && sees_all);
		is_observed |= !has_gap && (*host.items)->late_ns;
	}
	if (!is_observed)
		clear_lateness(arrivals);
}

double judge_gpus(struct arrivals *arrivals, bool is_ring, double *ready_ns)
{
	clear_lateness(arrivals);
	vector_for_each(&arrivals->ranks, rank)
		rank->time_ns = rank->sent_ns;
	if (is_ring)
		time_ring(arrivals);
	*ready_ns = INFINITY;
	vector_for_each(&arrivals->ranks, rank) {
		*ready_ns = fmin(*ready_ns, rank->sent_ns);
		if (rank->sent_is_observed)
			arrivals->last_ns = fmax(arrivals->last_ns, rank->time_ns);
	}
	if (!times_differ(arrivals))
		return 0;
	(is_ring ? blame_ring : blame_tree)(arrivals, norm_of(arrivals));

	const struct arrival *last = keep_last(arrivals);

	return last ? last->late_ns : 0;
}

/*
 * The most work that a punctual GPU can have had ahead of this collective. The quickest rank tells,
 * as all but the first can be behind the late one.
 */
static double usual_work_ns(const struct arrivals *arrivals)
{
	double least_ns = INFINITY;

	vector_for_each(&arrivals->ranks, rank) {
		const struct entry *previous = previous_entry(rank);
		const struct task *before =
			previous ? activity_task(activity_of(arrivals->activity, rank->seat),
						 previous->id)
				 : NULL;
		double from_ns = rank->launch_ns, until_ns = fmin(rank->sent_ns, rank->end_ns);

		/* A kernel can end long before its sends do, but not before the first is ready. */
		if (before && before->sent_is_observed)
			from_ns = fmax(from_ns, common_time(rank, before->sent_ns));
		least_ns = fmin(least_ns, fmax(until_ns - from_ns, 0));
	}
	return least_ns;
}

/* What one host of a chain did. */
struct relay {
	double start_ns;
	double free_ns; /* from when nothing outside it kept it from sending, or INFINITY */
	double sent_ns;
};

static struct relay relay_of(const struct arrivals *arrivals, const host_ranks *host)
{
	double start_ns = -INFINITY, fed_ns = -INFINITY, wanted_ns = -INFINITY, sent_ns = INFINITY;
	bool is_observed = true, sees_receivers = true, has_stall = false;

	vector_for_each(host, each) {
		const struct arrival *rank = *each, *peer;

		start_ns = fmax(start_ns, rank->start_ns);
		sent_ns = fmin(sent_ns, rank->sent_ns);
		is_observed &= rank->sent_is_observed || !isfinite(rank->sent_ns);
		for (size_t i = 0; i < rank->op_count; i++) {
			const struct proxy_op *op = &rank->ops[i];

			if (!op->steps)
				continue;
			if (!op->sends) {
				fed_ns = fmax(fed_ns, common_time(rank, op->moved_ns));
				has_stall |= op_first_stall_ns(op) >= LEAST_DELAY_NS;
				continue;
			}

			/* A network may decline a send until its receive is posted. */
			const struct proxy_op *receive = counterpart(arrivals, rank, op, &peer);

			sees_receivers &= receive != NULL;
			if (receive)
				wanted_ns = fmax(wanted_ns, common_time(peer, receive->start_ns));
		}
	}

	bool is_telling = is_observed && isfinite(fed_ns) && isfinite(sent_ns) &&
			  (has_stall || sees_receivers);
	double free_ns = fmax(fmax(start_ns, fed_ns), has_stall ? -INFINITY : wanted_ns);

	return (struct relay){ start_ns, is_telling ? free_ns : INFINITY, sent_ns };
}

/* It receives and sends on one channel, so no rank that was not traced lies in between. */
static bool forwards_alone(const struct arrival *rank)
{
	size_t ends = 0;

	for (size_t i = 0; i < rank->op_count; i++)
		ends += rank->ops[i].steps && rank->ops[i].channel == rank->ops->channel;
	return ends > 1;
}

void judge_relays(struct arrivals *arrivals)
{
	double usual_ns = NAN;

	clear_lateness(arrivals);
	sort_by_host(arrivals);
	for (host_ranks host = { 0 }; next_host(arrivals, &host);) {
		struct relay relay = relay_of(arrivals, &host);
		double late_ns = INFINITY;

		if (!(relay.sent_ns - relay.free_ns >= LEAST_DELAY_NS))
			continue;
		if (isnan(usual_ns))
			usual_ns = usual_work_ns(arrivals);
		vector_for_each(&host, rank) {
			double held_ns =
				own_time_between(arrivals, *rank, relay.free_ns, relay.sent_ns);
			double work_ns =
				own_time_between(arrivals, *rank, relay.start_ns, relay.sent_ns);

			late_ns = fmin(late_ns, fmin(held_ns, work_ns - usual_ns));
		}
		vector_for_each(&host, rank) {
			(*rank)->late_ns = fmax(late_ns, 0);
			(*rank)->is_sure = host.count == 1 && forwards_alone(*rank);
			(*rank)->time_ns = relay.sent_ns;
		}
	}

	const struct arrival *last = keep_last(arrivals);

	if (!last)
		return;

	double came_ns = last->time_ns;

	vector_for_each(&arrivals->ranks, rank)
		rank->time_ns = rank->start_ns;
	arrivals->last_ns = fmax(arrivals->last_ns, came_ns);
	count_cost(arrivals, last, came_ns);
}
