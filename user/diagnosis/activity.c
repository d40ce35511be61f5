#include "diagnosis/activity.h"

#include <math.h>

/* For each of a ledger's entries. A process has several communicators, and a task several ops. */
enum { TASKS_KEPT = 2, OPS_KEPT = 8 };

/* A shorter call did not wait for anyone. */
enum { SHORTEST_CALL_NS = 20000 };

struct rank_key {
	uint64_t process, device;
};

struct activity activity_new(struct selection selection, size_t most_entries)
{
	size_t most = MIN(most_entries, UINT32_MAX / OPS_KEPT);

	return (struct activity){ selection, most * TASKS_KEPT, most * OPS_KEPT, TABLE_OF(uint64_t),
				  TABLE_OF(struct rank_key) };
}

#define make_room(process, vector, most) \
	do { \
		for (size_t i = 0; (vector)->count >= (most) && i < (vector)->count / 2; i++) \
			(process)->forgot_until_ns = \
				MAX((process)->forgot_until_ns, (vector)->items[i].end_ns); \
		vector_forget_if_full(vector, most); \
	} while (0)

static int32_t rank_in(const struct span *span, enum span_number number)
{
	int64_t rank = span_get(span, number);

	return rank >= 0 && rank <= INT32_MAX ? rank : UNKNOWN;
}

/* Whether the earlier of two bounds can stand for the time: they are close, or it is late already.
 */
static bool is_telling(int64_t start_ns, int64_t still_ns, int64_t moved_ns)
{
	return moved_ns - still_ns < LEAST_DELAY_NS / 2 || still_ns - start_ns >= LEAST_DELAY_NS;
}

static void add_op(struct process_activity *process, const struct span *span)
{
	int64_t length_ns = span->end_ns - span->start_ns, wait_ns = span_get(span, SPAN_WAIT_NS);
	bool is_bounded = wait_ns >= 0 && wait_ns <= length_ns;
	int64_t error_ns =
		is_bounded ? MIN(MAX(span_get(span, SPAN_WAIT_ERROR_NS), 0), length_ns - wait_ns)
			   : length_ns;
	int64_t least_ns = is_bounded ? wait_ns : 0;
	bool has_wait = is_telling(0, least_ns, least_ns + error_ns);

	vector_push(
		&process->ops,
		{
			.task = span_get(span, SPAN_PARENT),
			.start_ns = span->start_ns,
			.end_ns = span->end_ns,
			.still_ns = span->start_ns + least_ns,
			.moved_ns = span->start_ns + least_ns + error_ns,
			.stall_ns = MIN(MAX(span_get(span, SPAN_STALL_NS), 0), length_ns),
			.peer = rank_in(span, SPAN_PEER),
			.steps = rank_in(span, SPAN_STEPS),
			.channel = span_get(span, SPAN_CHANNEL),
			.stall_step = MIN((uint64_t)span_get(span, SPAN_STALL_STEP), UINT16_MAX),
			.sends = strcmp(span->name, "Send") == 0,
			.has_wait = has_wait,
		});
}

static bool is_relay(const struct span *span)
{
	return span_says(span, SPAN_OP, "reduce") ||
	       (span_says(span, SPAN_OP, "broadcast") &&
		span_get(span, SPAN_ROOT) != span_get(span, SPAN_RANK));
}

static void add_task(struct process_activity *process, const struct span *span)
{
	int64_t bytes = span_get(span, SPAN_BYTES);
	bool is_p2p = span->category == SPAN_P2P;

	vector_push(&process->tasks,
		    {
			    .id = span_get(span, SPAN_ID),
			    .comm = span->numbers[SPAN_COMM],
			    .launch_ns = span->start_ns - MAX(span_get(span, SPAN_QUEUED_NS), 0),
			    .start_ns = span->start_ns,
			    .end_ns = span->end_ns,
			    .rank = span_has(span, SPAN_COMM) ? rank_in(span, SPAN_RANK) : UNKNOWN,
			    .peer = rank_in(span, SPAN_PEER),
			    .size_class = bytes > 0 ? 64 - __builtin_clzll(bytes) : 0,
			    .is_p2p = is_p2p,
			    .sends = span_says(span, SPAN_OP, "send"),
			    .is_launch = span_says(span, SPAN_TIMING, TIMING_LAUNCH),
			    .relays = !is_p2p && is_relay(span),
			    .is_ring = span_says(span, SPAN_ALGO, "Ring"),
			    .halves_chunks = span_says(span, SPAN_PROTO, "Simple"),
			    .is_message = is_p2p && span_says(span, SPAN_TIMING, TIMING_HOST) &&
					  span_is_timed(span) && !span_has(span, SPAN_CALL),
		    });
}

/* The program goes on while a request is open; it waits in the call that completes it. */
static bool can_hold_up(const struct span *span)
{
	if (span_has(span, SPAN_POST_NS))
		return false;
	return span->category == SPAN_COLL || span->category == SPAN_P2P ||
	       ((span->category == SPAN_API || span->category == SPAN_RMA) &&
		span->end_ns - span->start_ns >= SHORTEST_CALL_NS);
}

void activity_add(struct activity *activity, const struct span *span)
{
	bool is_op =
		span->category == SPAN_PROXY && span_is_timed(span) && span_has(span, SPAN_PARENT);

	if ((!is_op && !can_hold_up(span)) || !selection_has_span(&activity->selection, span))
		return;

	struct process_activity *process =
		table_obtain(&activity->processes, &(uint64_t){ span->process }, sizeof(*process));

	process->number = span->process;
	make_room(process, &process->ops, activity->most_ops);
	make_room(process, &process->tasks, activity->most_tasks);
	if (is_op)
		add_op(process, span);
	else
		add_task(process, span);
}

static int compare_ids(const void *left, const void *right)
{
	return COMPARE(((const struct task *)left)->id, ((const struct task *)right)->id);
}

static int compare_ops(const void *left, const void *right)
{
	return COMPARE(((const struct proxy_op *)left)->task,
		       ((const struct proxy_op *)right)->task);
}

static void find_first_send(struct task *task, const struct proxy_op *ops)
{
	int64_t still_ns = INT64_MAX, moved_ns = INT64_MAX;

	for (size_t i = task->first_op; i < task->first_op + task->op_count; i++)
		if (ops[i].sends && ops[i].steps) {
			still_ns = MIN(still_ns, ops[i].still_ns);
			moved_ns = MIN(moved_ns, ops[i].moved_ns);
		}
	task->sent_is_observed =
		moved_ns != INT64_MAX && is_telling(task->start_ns, still_ns, moved_ns);
	task->sent_ns = task->sent_is_observed ? still_ns : moved_ns;
}

static void join_ops(struct process_activity *process)
{
	size_t at = 0;

	vector_sort(&process->tasks, compare_ids);
	vector_sort(&process->ops, compare_ops);
	vector_for_each(&process->tasks, task) {
		while (at < process->ops.count && process->ops.items[at].task < task->id)
			at++;
		task->first_op = at;
		while (at < process->ops.count && process->ops.items[at].task == task->id)
			at++;
		task->op_count = at - task->first_op;
		find_first_send(task, process->ops.items);
		if (task > process->tasks.items && task[-1].launch_ns == task->launch_ns)
			task[-1].is_grouped = task->is_grouped = true;
	}
}

struct process_activity *activity_of(const struct activity *activity, const struct seat *seat)
{
	return table_get(&activity->processes, &(uint64_t){ seat->process->number });
}

struct task *activity_task(struct process_activity *process, int64_t id)
{
	if (!process)
		return NULL;

	size_t at = process->next_task;

	if (at >= process->tasks.count || process->tasks.items[at].id != id)
		at = vector_lower_bound(&process->tasks, &(struct task){ .id = id }, compare_ids);
	process->next_task = at + 1;
	/* A thousand other ranks come before this one's next, which no prefetcher foresees. */
	if (at + 2 < process->tasks.count)
		__builtin_prefetch(&process->tasks.items[at + 2]);
	return at < process->tasks.count && process->tasks.items[at].id == id
		       ? &process->tasks.items[at]
		       : NULL;
}

const struct seat *task_seat(const struct ledger *ledger, const struct process_activity *process,
			     const struct task *task)
{
	const struct ledger_comm *comm = ledger_comm(ledger, task->comm);
	const struct seat *seat = comm ? comm_seat(comm, task->rank) : NULL;

	return seat && seat->process->number == process->number ? seat : NULL;
}

/* It has no proxy op, or only sends and gets its input from within its host. */
static bool hides_its_end(const struct entry *entry)
{
	return (entry->timing && strcmp(entry->timing, TIMING_LAUNCH) == 0) ||
	       (entry->only_sent && entry_synchronises(entry));
}

/* Such a rank may have waited for as long as any other. */
static bool lend_end(void *activity, const struct matched *matched)
{
	double end_ns = -INFINITY;

	vector_for_each(&matched->parts, part)
		end_ns = fmax(end_ns, ledger_time(part->seat->process->trace, part->entry->end_ns));
	vector_for_each(&matched->parts, part) {
		struct task *task =
			activity_task(activity_of(activity, part->seat), part->entry->id);
		double more_ns =
			end_ns - ledger_time(part->seat->process->trace, part->entry->end_ns);

		if (task && hides_its_end(part->entry) &&
		    more_ns < (double)(INT64_MAX - task->end_ns) / 2)
			task->end_ns += (int64_t)more_ns;
	}
	return true;
}

static bool has_hidden_ends(const struct ledger_comm *comm)
{
	vector_for_each(&comm->seats, seat)
		vector_for_each(&(*seat)->entries, entry)
			if (hides_its_end(entry))
				return true;
	return false;
}

static struct rank_key key_of(uint32_t process, const struct seat *seat)
{
	return (struct rank_key){ process,
				  seat && seat->latest->has_many_ranks ? seat->device : UNKNOWN };
}

struct interval {
	int64_t from_ns, until_ns;
};

/* When input lay ready on all of a task's channels, and the GPU had taken none of it. */
static struct interval input_unread(const struct task *task, const struct proxy_op *ops)
{
	struct interval unread = { task->start_ns, task->end_ns };
	bool receives = false;

	for (size_t i = task->first_op; i < task->first_op + task->op_count; i++) {
		const struct proxy_op *op = &ops[i];

		if (op->sends || !op->steps)
			continue;
		receives = true;
		unread.from_ns = MAX(unread.from_ns, op->moved_ns);
		unread.until_ns = MIN(unread.until_ns,
				      op->moved_ns + (int64_t)fmin(op_first_stall_ns(op),
								   op->end_ns - op->moved_ns));
	}
	return receives && unread.from_ns < unread.until_ns
		       ? unread
		       : (struct interval){ task->start_ns, task->start_ns };
}

/* The part of a task's span that may be the rank's own work on the GPU. */
static struct interval own_part(const struct task *task, const struct proxy_op *ops)
{
	if (task->relays || (task->is_p2p && !task->sends))
		return input_unread(task, ops);
	return (struct interval){ task->start_ns,
				  task->sent_is_observed ? task->sent_ns : task->start_ns };
}

static void add_stretches(struct activity *activity, const struct ledger *ledger,
			  const struct process_activity *process)
{
	vector_for_each(&process->tasks, task) {
		struct rank_key key = key_of(process->number, task_seat(ledger, process, task));
		stretch_list *list = table_obtain(&activity->stretches, &key, sizeof(*list));
		struct interval own = own_part(task, process->ops.items);

		if (own.from_ns > task->start_ns)
			vector_push(list, { task->launch_ns, task->start_ns, own.from_ns, 0 });
		vector_push(list, { task->launch_ns, own.until_ns, task->end_ns, 0 });
	}
}

static int compare_launches(const void *left, const void *right)
{
	return COMPARE(((const struct stretch *)left)->launch_ns,
		       ((const struct stretch *)right)->launch_ns);
}

static int compare_stretches(const void *left, const void *right)
{
	const struct stretch *a = left, *b = right;

	return compare_launches(a, b) ?: COMPARE(a->from_ns, b->from_ns);
}

static void remove_overlaps(stretch_list *list)
{
	int64_t until_ns = INT64_MIN;
	double sum_ns = 0;

	vector_sort(list, compare_stretches);
	vector_for_each(list, stretch) {
		stretch->from_ns = MAX(stretch->from_ns, until_ns);
		stretch->until_ns = until_ns = MAX(stretch->until_ns, stretch->from_ns);
		stretch->earlier_ns = sum_ns;
		sum_ns += (double)stretch->until_ns - stretch->from_ns;
	}
}

void activity_finish(struct activity *activity, const struct ledger *ledger)
{
	struct process_activity *process;
	stretch_list *list;

	table_for_each(&activity->processes, process)
		join_ops(process);
	vector_for_each(&ledger->comms, comm)
		if (has_hidden_ends(*comm))
			comm_match(*comm, lend_end, activity);
	table_for_each(&activity->processes, process)
		add_stretches(activity, ledger, process);
	table_for_each(&activity->stretches, list)
		remove_overlaps(list);
}

static int compare_start_to_time(const void *stretch, const void *time_ns)
{
	return COMPARE(((const struct stretch *)stretch)->from_ns, *(const double *)time_ns);
}

static double busy_until(const stretch_list *list, double time_ns)
{
	size_t count = vector_lower_bound_near(list, list->count, &time_ns, compare_start_to_time);
	const struct stretch *last = count ? &list->items[count - 1] : NULL;

	return last ? last->earlier_ns + fmin(time_ns, last->until_ns) - last->from_ns : 0;
}

double activity_busy_ns(const struct activity *activity, const struct seat *seat, int64_t launch_ns,
			double from_ns, double until_ns)
{
	struct rank_key key = key_of(seat->process->number, seat);
	stretch_list *all = table_get(&activity->stretches, &key);
	const struct ledger_trace *trace = seat->process->trace;

	if (!all)
		return 0;

	all->latest = vector_lower_bound_near(
		all, all->latest, &(struct stretch){ .launch_ns = launch_ns }, compare_launches);

	stretch_list earlier = { .items = all->items, .count = all->latest };

	return fmax(busy_until(&earlier, (until_ns - trace->offset_ns) / (1 + trace->drift)) -
			    busy_until(&earlier, (from_ns - trace->offset_ns) / (1 + trace->drift)),
		    0);
}

double clocks_doubt_ns(const struct seat *a, const struct seat *b)
{
	double error_ns = ledger_error_ns(a->process->trace, b->process->trace);

	return error_ns < 0 ? INFINITY : error_ns;
}

static void release_process(void *value)
{
	struct process_activity *process = value;

	free(process->tasks.items);
	free(process->ops.items);
	free(process);
}

static void release_stretches(void *value)
{
	free(((stretch_list *)value)->items);
	free(value);
}

void activity_free(struct activity *activity)
{
	table_clear(&activity->processes, release_process);
	table_clear(&activity->stretches, release_stretches);
}
