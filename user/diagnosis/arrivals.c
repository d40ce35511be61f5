#include "diagnosis/arrivals.h"

#include <math.h>

#include "diagnosis/late_gpus.h"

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
	clear_lateness(arrivals);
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
	arrivals->follows_gap = false;
	vector_for_each(&matched->parts, part)
		is_whole &= add_rank(arrivals, part);
	vector_for_each(&arrivals->ranks, rank) {
		arrivals->follows_gap |= rank->entry->follows_gap;
		has_calls |= has_timing(rank->entry, TIMING_HOST);
		is_on_gpu &= entry_is_on_gpu(rank->entry);
		has_ends |= isfinite(rank->end_ns);
		last_launch_ns = fmax(last_launch_ns, rank->launch_ns);
	}
	arrivals->last_ns = last_launch_ns;
	arrivals->synchronises = is_whole && entry_synchronises(arrivals->ranks.items->entry);
	arrivals->kind = has_calls ? LATE_CALL : LATE_LAUNCH_ALONE;

	/* Nothing shows what the ranks did before the first, or in a gap. */
	bool is_judged = is_whole && arrivals->has_met && !arrivals->follows_gap;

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
