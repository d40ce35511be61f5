/*
 * A rank is late by the lesser of two amounts: how far it arrives behind the others, and how much
 * more time than they it has spent outside the library since they last met. The second clears a
 * rank that waited in another communicator, in a receive or in the previous collective.
 *
 * Without GPU time, a GPU's arrival shows only in what its host sends:
 *
 *   - In a ring every rank begins by sending a chunk of its own, so a late first send is a late
 *     GPU. A host with k ranks can send k chunks with no input. If it runs dry sooner, one of
 *     them is late.
 *   - In a tree, a host sends once all of its GPUs and its inputs are there. Any early send clears
 *     it, and so does an input that came just before its first send.
 *   - In a chain, a late host is one that sits on its input. The first host has none, and its wait
 *     looks the same as work that every GPU does.
 *
 * Ranks do not meet in a broadcast or a reduce. There, a rank's time outside the library counts
 * from its own previous collective.
 */
#include "diagnosis/arrivals.h"

#include <math.h>

/* Sampled times that are closer than this cannot be put in order. */
#define TIE_NS (0.4 * NS_PER_MS)

/* Those who are at least this late, against the latest, count as last too. */
#define NEARLY 0.75

/* What a punctual rank did. */
struct norm {
	double time_ns, own_ns;
};

/* The ranks that the library takes to be on one host. */
typedef VECTOR(struct arrival *) host_ranks;

static double common_time(const struct arrival *rank, int64_t time_ns)
{
	return ledger_time(rank->seat->process->trace, time_ns);
}

static double op_onset_ns(const struct arrival *rank, const struct proxy_op *op)
{
	return common_time(rank, op_onset(op));
}

static bool has_timing(const struct entry *entry, const char *timing)
{
	return entry->timing && strcmp(entry->timing, timing) == 0;
}

static bool add_rank(struct arrivals *arrivals, const struct part *part)
{
	const struct entry *entry = part->entry;
	struct process_activity *process = activity_of(arrivals->activity, part->seat);
	struct arrival *rank = vector_push(&arrivals->ranks,
					   { part->seat, entry, activity_task(process, entry->id),
					     .end_ns = INFINITY, .sent_ns = INFINITY });

	rank->launch_ns = common_time(rank, entry->launch_ns);
	rank->start_ns = common_time(rank, entry->start_ns);
	if (!has_timing(entry, TIMING_LAUNCH))
		rank->end_ns = common_time(rank, entry->end_ns);
	if (rank->task && rank->task->op_count) {
		int64_t sent_ns = rank->task->sent_ns;

		rank->sent_is_observed = rank->task->sent_is_observed;
		rank->ops = process->ops.items + rank->task->first_op;
		rank->op_count = rank->task->op_count;
		rank->sent_ns = sent_ns == INT64_MAX ? INFINITY : common_time(rank, sent_ns);
	}
	return entry->op && !entry->unfinished && !entry->partial && !entry->failed &&
	       (!process || entry->launch_ns >= process->forgot_until_ns);
}

static int compare_values(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

/* Not the median, as a whole host or a culprit's victims can be half of the ranks. */
static double take_lower_quartile(struct arrivals *arrivals)
{
	size_t count = arrivals->values.count;

	vector_sort(&arrivals->values, compare_values);
	arrivals->values.count = 0;
	return count ? arrivals->values.items[(count - 1) / 4] : INFINITY;
}

/* The part of an interval that the rank did not spend in earlier tasks. */
static double own_time_between(const struct arrivals *arrivals, const struct arrival *rank,
			       double from_ns, double until_ns)
{
	if (until_ns <= from_ns)
		return 0;
	return fmax(until_ns - from_ns -
			    activity_busy_ns(arrivals->activity, rank->seat, rank->entry->launch_ns,
					     from_ns, until_ns),
		    0);
}

static const struct entry *previous_entry(const struct arrival *rank)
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

static bool times_differ(const struct arrivals *arrivals)
{
	double first_ns = INFINITY, last_ns = -INFINITY;

	vector_for_each(&arrivals->ranks, rank)
		if (isfinite(rank->time_ns)) {
			first_ns = fmin(first_ns, rank->time_ns);
			last_ns = fmax(last_ns, rank->time_ns);
		}
	return last_ns - first_ns >= LEAST_DELAY_NS;
}

/* In a large job, ranks spread evenly over it stand for all. */
static struct norm norm_of(struct arrivals *arrivals)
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

static double lateness_of(const struct arrivals *arrivals, struct arrival *rank, double time_ns,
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

/* Clears all but the last, and returns the very last, or NULL. */
static struct arrival *keep_last(struct arrivals *arrivals)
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

static void clear_all(struct arrivals *arrivals)
{
	vector_for_each(&arrivals->ranks, rank)
		rank->late_ns = 0;
}

/* Judges launches against the ranks' `time_ns`. */
static struct arrival *find_late_launch(struct arrivals *arrivals)
{
	clear_all(arrivals);
	if (!times_differ(arrivals))
		return NULL;

	struct norm norm = norm_of(arrivals);

	vector_for_each(&arrivals->ranks, rank) {
		rank->late_ns = lateness_of(arrivals, rank, rank->launch_ns, norm);
		rank->is_sure = true;
	}
	return keep_last(arrivals);
}

/* Only those who were still in the collective when the last rank came have waited for it. */
static void count_cost(struct arrivals *arrivals, const struct arrival *last, double came_ns)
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
		clear_all(arrivals);
	else
		arrivals->cost_ns = sum_ns / others;
}

static void judge_calls(struct arrivals *arrivals)
{
	vector_for_each(&arrivals->ranks, rank)
		rank->time_ns = rank->launch_ns;

	const struct arrival *last = find_late_launch(arrivals);

	if (last)
		count_cost(arrivals, last, last->launch_ns);
}

/* A host that merely runs less far ahead of its GPU than the others holds nobody up. */
static void judge_launches_alone(struct arrivals *arrivals)
{
	vector_for_each(&arrivals->ranks, rank)
		vector_push(&arrivals->values, rank->launch_ns);
	if (take_lower_quartile(arrivals) >= arrivals->last_launch_ns)
		judge_calls(arrivals);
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

/* Steps `host`, which starts zeroed, through `by_host`. */
static bool next_host(const struct arrivals *arrivals, host_ranks *host)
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

/* The op at the other end of the link, or NULL. */
static const struct proxy_op *counterpart(const struct arrivals *arrivals,
					  const struct arrival *rank, const struct proxy_op *op,
					  const struct arrival **peer)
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
		clear_all(arrivals);
}

/* Returns how late the last GPU was. `ready_ns` is when a punctual one began. */
static double judge_gpus(struct arrivals *arrivals, bool is_ring, double *ready_ns)
{
	clear_all(arrivals);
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

/* A rank with proxy ops cannot begin before its connections are done with earlier collectives. */
static struct arrival *find_late_host(struct arrivals *arrivals)
{
	double free_ns = INFINITY;

	vector_for_each(&arrivals->ranks, rank)
		if (isfinite(rank->end_ns))
			free_ns = fmin(free_ns, rank->start_ns);
	vector_for_each(&arrivals->ranks, rank)
		rank->time_ns = isfinite(rank->end_ns)
					? rank->start_ns
					: fmax(rank->launch_ns, fmin(free_ns, arrivals->met_ns));
	return find_late_launch(arrivals);
}

/*
 * A late launch does harm only if the other GPUs were ready. Their sends show that, unless none
 * was observed or all of them can have needed the late rank. Then it counts if the data followed
 * at once.
 */
static double harm_of_launch(const struct arrivals *arrivals, const struct arrival *last,
			     bool is_ring, double ready_ns)
{
	double followed_ns = INFINITY;
	size_t senders = 0;

	vector_for_each(&arrivals->ranks, rank) {
		senders += rank->sent_is_observed;
		if (rank->sent_ns >= last->launch_ns)
			followed_ns = fmin(followed_ns, rank->sent_ns);
		if (rank->end_ns >= last->launch_ns)
			followed_ns = fmin(followed_ns, rank->end_ns);
	}
	if (last->launch_ns - ready_ns >= LEAST_DELAY_NS)
		return last->launch_ns - ready_ns;
	if (senders > (is_ring ? 2 : 3) && arrivals->synchronises)
		return 0;
	return followed_ns - last->launch_ns < last->late_ns ? last->late_ns : 0;
}

static void sort_by_host(struct arrivals *arrivals)
{
	arrivals->by_host.count = 0;
	vector_for_each(&arrivals->ranks, rank)
		vector_push(&arrivals->by_host, rank);
	vector_sort(&arrivals->by_host, compare_by_host);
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

static void judge_relays(struct arrivals *arrivals)
{
	double usual_ns = NAN;

	clear_all(arrivals);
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

static void judge_chain(struct arrivals *arrivals)
{
	const struct arrival *last = find_late_host(arrivals);

	/* Those up the chain send whether or not the others' GPUs are ready. */
	if (last && harm_of_launch(arrivals, last, false, INFINITY) >= LEAST_DELAY_NS) {
		arrivals->kind = LATE_LAUNCH;
		count_cost(arrivals, last, last->launch_ns);
		if (arrivals->cost_ns)
			return;
	}
	arrivals->kind = LATE_GPU;
	judge_relays(arrivals);
}

static void judge_kernels(struct arrivals *arrivals)
{
	const struct arrival *first = arrivals->ranks.items;
	bool is_ring = first->task && first->task->is_ring;
	double ready_ns;

	sort_by_host(arrivals);

	/* Each judgement replaces the verdict of the one before. */
	if (find_late_host(arrivals)) {
		double gpu_ns = judge_gpus(arrivals, is_ring, &ready_ns);
		const struct arrival *last = find_late_host(arrivals);
		double harm_ns = fmax(gpu_ns, harm_of_launch(arrivals, last, is_ring, ready_ns));

		if (harm_ns >= LEAST_DELAY_NS && last->late_ns >= gpu_ns / 2) {
			arrivals->kind = LATE_LAUNCH;
			count_cost(arrivals, last, last->launch_ns);
			arrivals->cost_ns = fmin(arrivals->cost_ns, harm_ns);
			return;
		}
	}
	arrivals->kind = LATE_GPU;
	arrivals->cost_ns = judge_gpus(arrivals, is_ring, &ready_ns);
}

static double arrived_ns(const struct arrivals *arrivals, const struct arrival *rank)
{
	return arrivals->kind == LATE_GPU ? rank->sent_ns : rank->launch_ns;
}

/* A receive from within the host shows only its launch, and not how long it waited. */
static bool may_have_waited_unseen(const struct arrivals *arrivals, const struct arrival *rank)
{
	enum { MOST_TASKS = 256 };
	const struct entry *previous = previous_entry(rank);

	if (!rank->late_ns || !rank->is_sure || !rank->task || !previous)
		return false;

	const struct task *first = activity_of(arrivals->activity, rank->seat)->tasks.items;
	double until_ns = arrived_ns(arrivals, rank) - rank->late_ns / 2;

	for (ptrdiff_t back = 1; back <= MIN(rank->task - first, MOST_TASKS); back++) {
		const struct task *task = rank->task - back;

		if (task->launch_ns < previous->launch_ns)
			break;
		if (task->is_p2p && task->is_launch && !task->sends && task->peer != task->rank &&
		    common_time(rank, task->launch_ns) < until_ns)
			return true;
	}
	return false;
}

/* Any rank of the host may have kept it waiting, unless one of them waited for another host. */
static void share_with_host(struct arrivals *arrivals, const host_ranks *host,
			    const struct arrival *late)
{
	double late_ns = late->late_ns, until_ns = arrived_ns(arrivals, late);
	bool has_waited = false;

	vector_for_each(host, rank)
		has_waited |= own_time_between(arrivals, *rank, until_ns - late_ns, until_ns) <
			      late_ns / 2;
	vector_for_each(host, rank) {
		(*rank)->late_ns = has_waited ? 0 : late_ns;
		(*rank)->is_sure = false;
	}
}

static void allow_for_unseen_waits(struct arrivals *arrivals)
{
	bool has_doubt = false, has_culprit = false;

	vector_for_each(&arrivals->ranks, rank) {
		bool is_doubtful = may_have_waited_unseen(arrivals, rank);

		has_doubt |= is_doubtful;
		has_culprit |= rank->late_ns && rank->is_sure && !is_doubtful;
	}
	if (!has_doubt)
		return;
	sort_by_host(arrivals);
	for (host_ranks host = { 0 }; next_host(arrivals, &host);)
		vector_for_each(&host, rank) {
			if (!may_have_waited_unseen(arrivals, *rank))
				continue;
			if (has_culprit)
				(*rank)->late_ns = 0;
			else
				share_with_host(arrivals, &host, *rank);
		}
}

/* With GPU time, every rank's arrival is the start of its kernel. */
static void judge_kernel_starts(struct arrivals *arrivals)
{
	clear_all(arrivals);
	vector_for_each(&arrivals->ranks, rank) {
		rank->time_ns = rank->start_ns;
		arrivals->last_ns = fmax(arrivals->last_ns, rank->start_ns);
	}
	arrivals->kind = LATE_GPU;
	if (!times_differ(arrivals))
		return;

	struct norm norm = norm_of(arrivals);

	vector_for_each(&arrivals->ranks, rank) {
		rank->late_ns = lateness_of(arrivals, rank, rank->start_ns, norm);
		rank->is_sure = true;
	}

	const struct arrival *last = keep_last(arrivals);

	if (!last)
		return;
	if (last->start_ns - last->launch_ns < last->late_ns / 2)
		arrivals->kind = LATE_LAUNCH;
	count_cost(arrivals, last, last->start_ns);
}

bool arrivals_judge(struct arrivals *arrivals, const struct matched *matched)
{
	bool is_whole = matched->parts.count > 1, has_calls = false, has_ends = false,
	     is_on_gpu = true;
	double last_launch_ns = -INFINITY;

	arrivals->ranks.count = 0;
	arrivals->cost_ns = 0;
	vector_for_each(&matched->parts, part)
		is_whole &= add_rank(arrivals, part);
	vector_for_each(&arrivals->ranks, rank) {
		has_calls |= has_timing(rank->entry, TIMING_HOST);
		is_on_gpu &= entry_is_on_gpu(rank->entry);
		has_ends |= isfinite(rank->end_ns);
		last_launch_ns = fmax(last_launch_ns, rank->launch_ns);
	}
	arrivals->last_ns = last_launch_ns;
	arrivals->synchronises = is_whole && entry_synchronises(arrivals->ranks.items->entry);
	arrivals->kind = has_calls ? LATE_CALL : LATE_LAUNCH_ALONE;

	/* Nothing shows what the ranks did before the first. */
	bool is_judged = is_whole && arrivals->has_met;

	if (is_judged)
		(has_calls		  ? judge_calls
		 : is_on_gpu		  ? judge_kernel_starts
		 : !has_ends		  ? judge_launches_alone
		 : arrivals->synchronises ? judge_kernels
					  : judge_chain)(arrivals);
	allow_for_unseen_waits(arrivals);
	if (!is_judged || arrivals->synchronises)
		arrivals->met_ns = arrivals->last_ns;
	arrivals->has_met = is_whole;
	arrivals->last_launch_ns = last_launch_ns;
	return is_judged;
}

void arrivals_free(struct arrivals *arrivals)
{
	free(arrivals->ranks.items);
	free(arrivals->values.items);
	free(arrivals->by_host.items);
}
