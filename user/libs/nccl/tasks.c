/*
 *   launcher   | plan |
 *   group              .  .  .  [=================================]
 *   task               queued   [==============]  [===============]
 *   proxy op                    [== ch0 send =]   [== ch0 send ==]
 *                                 [= ch0 recv =]    [== ch0 recv =]
 *
 * A task runs from its first proxy op's start to its last one's stop, which may be seconds after
 * its launch. An op names its task by a number that the launch probe has worked out beforehand.
 *
 * A send or a receive has one op for each planned op, so it ends on a count. A collective's
 * planned op fans out to as many connections as its algorithm needs, so it ends on evidence:
 *
 *   - The proxy takes in collectives in order, all of one's ops together. Once any op with its
 *     number or a later one has started, each of its ops is running, over or in a queue.
 *   - A connection runs its ops in order, and a stop tells whether another is queued. So no op
 *     of it is left once every busy connection has moved past its number.
 *   - An op on a free connection starts on the proxy's next pass, and none stops within one pass.
 *
 * 2.18.1 hands a plan over channel by channel. There a collective also waits for an op on each of
 * its channels, or for one of a later plan.
 *
 * A task whose kernels the GPU stamps also waits for those, and then takes its times from them.
 *
 * A connection that was busy before the attach shows nothing until its op stops. Collectives are
 * held for a while after an attach or a loss so that such ops can appear, unless memory shows that
 * there is none. A budget's whole window can be shorter than that while.
 */
#include "libs/nccl/tasks.h"

#include "libs/nccl/active.h"
#include "libs/nccl/names.h"

/* A collective's ops all share one key, with no channel or peer. */
struct op_key {
	struct nccl_proxy_id proxy;
	uint64_t number;
	int32_t peer;
	uint16_t channel, func;
};

/* When the first data of some ops moved: between the two times. Zeroed, it has no op. */
struct onset {
	int64_t from_ns, until_ns, fewest_steps;
	bool is_observed;
};

struct nccl_task {
	struct nccl_run run; /* first, so that a pointer to either serves */
	struct span span;
	struct nccl_group *group;
	struct proxy *proxy; /* of a collective that is open */
	int64_t launch_ns;
	VECTOR(struct op_key) keys;
	uint64_t unseen_channels;
	bool started;
	bool awaits_kernels; /* and nothing else */
	size_t running, stopped;
	struct onset sends, receives;
	TAILQ_ENTRY(nccl_task) by_age, in_proxy;
};

struct nccl_group {
	struct span span;
	struct nccl_proxy_id proxy;
	struct nccl_task_list unlaunched;
	size_t open_tasks;
	uint64_t proxy_state;
	uint64_t last_number; /* of its collectives */
	int32_t device;
	bool has_extent, borrows;
};

struct connection {
	uint64_t reached; /* it has no op left with a lower number */
};

/* The collectives of one rank on one proxy thread. */
struct proxy {
	struct nccl_task_list collectives; /* by number */
	uint64_t taken_in;		   /* every lower number has reached the proxy */
	struct table busy;		   /* connections */
	uint32_t tid;
	int64_t clear_ns; /* from then on it had no op whose start was missed; or 0 */
};

void nccl_tasks_init(struct nccl_tasks *tasks, const struct nccl_build *build,
		     struct source *source)
{
	*tasks = (struct nccl_tasks){
		.build = build,
		.source = source,
		.by_op = TABLE_OF(struct op_key),
		.proxies = TABLE_OF(struct nccl_proxy_id),
		.launchers = TABLE_OF(uint64_t),
		.kernels = nccl_kernels_new(source),
	};
	TAILQ_INIT(&tasks->open);
}

struct nccl_group *nccl_group_new(const struct span *span, const struct nccl_plan_record *plan)
{
	struct nccl_group *group = NEW(struct nccl_group);

	group->span = *span;
	group->proxy = plan->proxy;
	group->proxy_state = plan->proxy_state;
	group->borrows = plan->borrows;
	group->device = plan->comm.device;
	TAILQ_INIT(&group->unlaunched);
	return group;
}

struct nccl_task *nccl_group_add_task(struct nccl_group *group, const struct span *span,
				      uint64_t channels, int64_t floor_ns)
{
	struct nccl_task *task = NEW(struct nccl_task);

	task->run = (struct nccl_run){ .floor_ns = floor_ns,
				       .comm = span->numbers[SPAN_COMM],
				       .device = group->device };
	task->span = *span;
	task->group = group;
	task->unseen_channels = channels;
	task->launch_ns = span->start_ns;
	span_set(&task->span, SPAN_PARENT, group->span.numbers[SPAN_ID]);
	TAILQ_INSERT_TAIL(&group->unlaunched, task, by_age);
	group->open_tasks++;
	return task;
}

void nccl_task_expect(struct nccl_task *task, const struct nccl_planned_op_record *op)
{
	struct nccl_group *group = task->group;

	if (op->by_sibling) {
		task->span.pxn = true;
	} else if (task->span.category != SPAN_COLL) {
		vector_push(&task->keys,
			    { group->proxy, op->number, op->peer, op->channel, op->func });
	} else if (!task->keys.count) {
		vector_push(&task->keys, { group->proxy, op->number, .func = op->func });
		group->last_number = MAX(group->last_number, op->number);
	}
}

void nccl_task_expect_kernel(struct nccl_tasks *tasks, struct nccl_task *task,
			     const struct nccl_kernel_key *key)
{
	nccl_kernels_expect(&tasks->kernels, &task->run, key);
}

/* Drops one hold on the group, and delivers it with the last. */
static void release_group(struct nccl_tasks *tasks, struct nccl_group *group)
{
	if (--group->open_tasks)
		return;
	source_deliver(tasks->source, &group->span);
	free(group);
}

static void extend_group(struct nccl_group *group, const struct span *task)
{
	struct span *span = &group->span;

	span->start_ns = group->has_extent ? MIN(span->start_ns, task->start_ns) : task->start_ns;
	span->end_ns = MAX(span->end_ns, task->end_ns);
	span->unfinished |= task->unfinished;
	span->partial |= task->partial;
	group->has_extent = true;
}

static void add_onset(struct onset *onset, const struct span *op)
{
	bool is_observed = span_has(op, SPAN_WAIT_NS);
	int64_t from_ns = op->start_ns + MAX(span_get(op, SPAN_WAIT_NS), 0);
	int64_t until_ns =
		is_observed ? from_ns + MAX(span_get(op, SPAN_WAIT_ERROR_NS), 0) : op->end_ns;
	int64_t steps = span_get(op, SPAN_STEPS);

	if (steps <= 0)
		return;
	if (!onset->fewest_steps)
		*onset = (struct onset){ from_ns, until_ns, steps, false };
	*onset = (struct onset){ MIN(onset->from_ns, from_ns), MIN(onset->until_ns, until_ns),
				 MIN(onset->fewest_steps, steps),
				 onset->is_observed || is_observed };
}

/* A receive shows only once its first step has crossed, which must be a small part of it. */
static void set_wait(struct nccl_task *task)
{
	enum { MANY_STEPS = 8 };
	bool sends = task->sends.fewest_steps;
	const struct onset *onset = sends ? &task->sends : &task->receives;

	/* An op can start long before its kernel. */
	int64_t from_ns =
		task->span.proxied ? MAX(onset->from_ns, task->span.start_ns) : onset->from_ns;

	if (!onset->is_observed || (!sends && onset->fewest_steps < MANY_STEPS) ||
	    from_ns < task->span.start_ns || from_ns > task->span.end_ns)
		return;
	span_set(&task->span, SPAN_WAIT_NS, from_ns - task->span.start_ns);
	if (onset->until_ns > from_ns)
		span_set(&task->span, SPAN_WAIT_ERROR_NS, onset->until_ns - from_ns);
}

static void forget_ops(struct nccl_tasks *tasks, struct nccl_task *task)
{
	vector_for_each(&task->keys, key)
		if (table_get(&tasks->by_op, key) == task)
			table_take(&tasks->by_op, key);
	if (task->proxy)
		TAILQ_REMOVE(&task->proxy->collectives, task, in_proxy);
	task->proxy = NULL;
}

/* `cut` is all zeros for a task that has ended. */
static void close_task(struct nccl_tasks *tasks, struct nccl_task *task, struct cut cut)
{
	bool by_gpu = nccl_kernels_time(&tasks->kernels, &task->run, &task->span, cut);

	task->span.words[SPAN_TIMING] = by_gpu		? TIMING_GPU
					: task->started ? TIMING_NETWORK
							: TIMING_LAUNCH;
	task->span.proxied = by_gpu && task->started;
	/* The launch is seen once the kernel is on its way, so a prompt one begins before that. */
	if (by_gpu || task->started)
		span_set(&task->span, SPAN_QUEUED_NS,
			 MAX(task->span.start_ns - task->launch_ns, 0));
	else
		cut.time_ns = 0;
	if (!cut.partial && !cut.unfinished && !task->span.partial)
		set_wait(task);
	source_deliver_cut(tasks->source, &task->span, cut);
	extend_group(task->group, &task->span);
	release_group(tasks, task->group);

	forget_ops(tasks, task);
	nccl_kernels_forget(&tasks->kernels, &task->run);
	TAILQ_REMOVE(&tasks->open, task, by_age);
	tasks->open_count--;
	free(task->keys.items);
	free(task);
}

/* For a task with no proxy op left. */
static void end_traffic(struct nccl_tasks *tasks, struct nccl_task *task)
{
	task->awaits_kernels = !nccl_run_is_over(&task->run);
	if (task->awaits_kernels)
		forget_ops(tasks, task);
	else
		close_task(tasks, task, (struct cut){ 0 });
}

void nccl_tasks_add_kernel(struct nccl_tasks *tasks, const struct nccl_kernel_record *record)
{
	struct nccl_task *task = (struct nccl_task *)nccl_kernels_add(&tasks->kernels, record);

	if (task && task->awaits_kernels)
		close_task(tasks, task, (struct cut){ 0 });
}

static struct proxy *proxy_of(struct nccl_tasks *tasks, const struct nccl_proxy_id *id)
{
	struct proxy *proxy = table_get(&tasks->proxies, id);

	if (!proxy) {
		proxy = table_obtain(&tasks->proxies, id, sizeof(*proxy));
		proxy->busy = TABLE_OF(uint64_t);
		TAILQ_INIT(&proxy->collectives);
	}
	return proxy;
}

static uint64_t number_of(const struct nccl_task *collective)
{
	return collective->keys.items[0].number;
}

static bool has_ended(const struct nccl_task *collective)
{
	const struct connection *connection;

	if (collective->running || number_of(collective) >= collective->proxy->taken_in)
		return false;
	if (collective->unseen_channels &&
	    collective->proxy->taken_in <= collective->group->last_number + 1)
		return false;
	table_for_each(&collective->proxy->busy, connection)
		if (connection->reached <= number_of(collective))
			return false;
	return true;
}

static void close_ended(struct nccl_tasks *tasks, struct proxy *proxy)
{
	for (struct nccl_task *task = TAILQ_FIRST(&proxy->collectives), *next;
	     task && has_ended(task); task = next) {
		next = TAILQ_NEXT(task, in_proxy);
		end_traffic(tasks, task);
	}
}

/* Gives up the collectives of a proxy thread that is gone, and whose pthread_t was reused. */
static void abandon(struct nccl_tasks *tasks, struct proxy *proxy, uint64_t first_new_number)
{
	close_ended(tasks, proxy);
	for (struct nccl_task *task = TAILQ_FIRST(&proxy->collectives), *next;
	     task && number_of(task) < first_new_number; task = next) {
		next = TAILQ_NEXT(task, in_proxy);
		close_task(tasks, task, (struct cut){ .unfinished = true });
	}
}

static void queue_collective(struct nccl_tasks *tasks, struct nccl_task *task)
{
	struct proxy *proxy = proxy_of(tasks, &task->group->proxy);
	struct nccl_task *newest = TAILQ_LAST(&proxy->collectives, nccl_task_list);

	/* Numbers start again with a new communicator. */
	if (newest && number_of(newest) >= number_of(task))
		abandon(tasks, proxy, UINT64_MAX);
	if (TAILQ_EMPTY(&proxy->collectives))
		proxy->taken_in = 0;
	task->proxy = proxy;
	TAILQ_INSERT_TAIL(&proxy->collectives, task, in_proxy);
}

static void open_task(struct nccl_tasks *tasks, struct nccl_task *task)
{
	if (tasks->open_count == NCCL_MOST_OPEN_TASKS)
		close_task(tasks, TAILQ_FIRST(&tasks->open), (struct cut){ .partial = true });
	TAILQ_INSERT_TAIL(&tasks->open, task, by_age);
	tasks->open_count++;
	if (!task->keys.count) {
		end_traffic(tasks, task);
		return;
	}
	if (task->span.category == SPAN_COLL)
		queue_collective(tasks, task);
	vector_for_each(&task->keys, key)
		table_put(&tasks->by_op, key, task);
}

void nccl_tasks_launch(struct nccl_tasks *tasks, struct nccl_group *group)
{
	if (group->proxy.pthread)
		table_put(&tasks->launchers, &group->proxy.pthread,
			  (void *)(uintptr_t)(group->proxy.local_rank + 1));
	group->open_tasks++;
	for (struct nccl_task *task = TAILQ_FIRST(&group->unlaunched), *next; task; task = next) {
		next = TAILQ_NEXT(task, by_age);
		open_task(tasks, task);
	}
	release_group(tasks, group);
}

static struct nccl_task *task_of(const struct nccl_tasks *tasks, const struct nccl_op_record *op,
				 bool p2p)
{
	struct op_key key = { op->proxy, op->number, p2p ? op->peer : 0, p2p ? op->channel : 0,
			      op->func };

	return table_get(&tasks->by_op, &key);
}

bool nccl_tasks_is_siblings(const struct nccl_tasks *tasks, const struct nccl_op_record *op)
{
	uintptr_t owner = (uintptr_t)table_get(&tasks->launchers, &op->proxy.pthread);

	return op->sends && owner && owner - 1 != op->proxy.local_rank;
}

bool nccl_tasks_owns_connection(const struct nccl_tasks *tasks, const struct nccl_op_record *op)
{
	const struct nccl_task *task = task_of(tasks, op, false);

	return task && !task->group->borrows;
}

/* Sends and receives have connections of their own, so they hold up no collective. */
static struct proxy *follow_connection(struct nccl_tasks *tasks, const struct nccl_op_record *op,
				       bool numbered, bool stops)
{
	struct proxy *proxy = proxy_of(tasks, &op->proxy);

	if (proxy->tid && proxy->tid != op->header.tid) {
		abandon(tasks, proxy, numbered ? op->number : 0);
		table_clear(&proxy->busy, free);
	}
	proxy->tid = op->header.tid;
	if (numbered)
		proxy->taken_in = MAX(proxy->taken_in, op->number + 1);
	if (stops && !op->awaited) {
		free(table_take(&proxy->busy, &op->connection));
	} else {
		struct connection *connection =
			table_obtain(&proxy->busy, &op->connection, sizeof(*connection));

		/* Fused broadcasts are numbered apart, so anything may be queued behind one. */
		connection->reached = numbered ? op->number + stops : 0;
	}
	return proxy;
}

int64_t nccl_tasks_start_op(struct nccl_tasks *tasks, const struct nccl_op_record *op)
{
	enum nccl_function_kind kind = nccl_function(tasks->build, op->func)->kind;
	struct nccl_task *task = task_of(tasks, op, kind == NCCL_KIND_P2P);

	if (kind != NCCL_KIND_P2P)
		follow_connection(tasks, op, kind == NCCL_KIND_COLLECTIVE, false);
	if (!task)
		return 0;
	if (!task->started)
		task->span.start_ns = op->header.time_ns;
	task->span.end_ns = op->header.time_ns;
	task->unseen_channels &= ~(UINT64_C(1) << (uint32_t)op->channel % 64);
	task->started = true;
	task->running++;
	return task->span.numbers[SPAN_ID];
}

static bool has_settled(const struct nccl_tasks *tasks, const struct proxy *proxy, int64_t now_ns)
{
	return now_ns - tasks->source->since_ns > NCCL_SETTLING_NS ||
	       (proxy->clear_ns && now_ns > proxy->clear_ns);
}

/* The ops of a collective whose launch was seen, and of every later one, start after that. */
static bool may_have_started_unseen(const struct nccl_tasks *tasks, const struct nccl_active_op *op,
				    const struct nccl_task *seen)
{
	enum nccl_function_kind kind = nccl_function(tasks->build, op->func)->kind;

	if (op->func == NCCL_ABSENT)
		kind = op->number % 2 ? NCCL_KIND_P2P : NCCL_KIND_COLLECTIVE;
	return kind == NCCL_KIND_COLLECTIVE ? op->number < number_of(seen) : kind != NCCL_KIND_P2P;
}

void nccl_tasks_sample(struct nccl_tasks *tasks, const struct memory *memory)
{
	struct proxy *proxy;

	table_for_each(&tasks->proxies, proxy) {
		const struct nccl_task *first = TAILQ_FIRST(&proxy->collectives);
		nccl_active_list ops = { 0 };

		if (!first || !first->group->proxy_state ||
		    has_settled(tasks, proxy, clock_ns(CLOCK_MONOTONIC)))
			continue;

		bool is_clear = nccl_list_active(&tasks->build->abi.layout, memory,
						 first->group->proxy_state, &ops);

		vector_for_each(&ops, op)
			is_clear &= !may_have_started_unseen(tasks, op, first);
		if (is_clear)
			proxy->clear_ns = clock_ns(CLOCK_MONOTONIC);
		free(ops.items);
	}
}

void nccl_tasks_stop_op(struct nccl_tasks *tasks, const struct nccl_op_record *op,
			const struct span *span)
{
	enum nccl_function_kind kind = nccl_function(tasks->build, op->func)->kind;
	struct nccl_task *task = task_of(tasks, op, kind == NCCL_KIND_P2P);

	if (task && task->running) {
		task->span.end_ns = op->header.time_ns;
		task->running--;
		task->stopped++;
		add_onset(span->place.sends ? &task->sends : &task->receives, span);
	}
	if (kind != NCCL_KIND_P2P) {
		struct proxy *proxy =
			follow_connection(tasks, op, kind == NCCL_KIND_COLLECTIVE, true);

		if (has_settled(tasks, proxy, op->header.time_ns))
			close_ended(tasks, proxy);
	} else if (task && task->stopped == task->keys.count) {
		end_traffic(tasks, task);
	}
}

void nccl_tasks_tick(struct nccl_tasks *tasks, int64_t now_ns)
{
	struct proxy *proxy;

	table_for_each(&tasks->proxies, proxy)
		if (has_settled(tasks, proxy, now_ns))
			close_ended(tasks, proxy);
}

static void release_proxy(void *value)
{
	struct proxy *proxy = value;

	table_clear(&proxy->busy, free);
	free(proxy);
}

void nccl_tasks_cut(struct nccl_tasks *tasks, struct cut cut)
{
	nccl_tasks_tick(tasks, cut.partial ? cut.time_ns : INT64_MAX);
	for (struct nccl_task *task = TAILQ_FIRST(&tasks->open), *next; task; task = next) {
		next = TAILQ_NEXT(task, by_age);
		close_task(tasks, task, cut);
	}
	table_clear(&tasks->by_op, NULL);
	table_clear(&tasks->proxies, release_proxy);
	table_clear(&tasks->launchers, NULL);
	nccl_kernels_clear(&tasks->kernels);
}
