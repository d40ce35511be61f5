/*
 * Collectives are staged in the order in which plans take them, and an op's number gives the
 * position of its own.
 *
 * Sends and receives are known only from their calls. NCCL keeps the order of those with one peer
 * and direction, and gives each at most one op on a channel. So where a channel has an op for
 * every one of them, the two orders agree. The ops of a channel that has fewer are left unlinked.
 */
#include "libs/nccl/early.h"

#include "libs/nccl/names.h"

/* As many as a walk can stage. Calls that never reach a plan must not pile up either. */
enum { MOST_WAITING = 1 << 16 };

/* Macros in NCCL, which has never renumbered them. */
enum { ALGORITHM_TREE, ALGORITHM_RING };

struct queue {
	VECTOR(struct nccl_task_record) tasks;
	size_t taken;
};

struct route_key {
	int32_t peer;
	uint16_t func, channel;
};

/* One peer and direction in one plan. */
struct route {
	size_t messages;      /* by its busiest channel */
	VECTOR(size_t) tasks; /* indexes in the draft */
	bool doubtful;
};

struct channel {
	size_t ops, linked;
};

struct nccl_early nccl_early_new(const struct nccl_build *build)
{
	return (struct nccl_early){ build, TABLE_OF(uint64_t), TABLE_OF(uint64_t) };
}

static void release_queue(void *value)
{
	struct queue *queue = value;

	if (queue)
		free(queue->tasks.items);
	free(queue);
}

void nccl_early_forget(struct nccl_early *early)
{
	table_clear(&early->staged, release_queue);
	table_clear(&early->messages, release_queue);
}

uint8_t nccl_early_func(const struct nccl_build *build, uint64_t op_number, bool sends)
{
	if (op_number % 2 == 0)
		return build->abi.constants[NCCL_ALL_REDUCE];
	return build->abi.constants[sends ? NCCL_SEND : NCCL_RECV];
}

void nccl_early_add_call(struct nccl_early *early, const struct nccl_call_record *record)
{
	const struct nccl_arguments *arguments = &record->arguments;

	/* NCCL refuses a bad peer or type. */
	if (nccl_function(early->build, arguments->func)->kind != NCCL_KIND_P2P ||
	    arguments->root < 0 || arguments->root >= record->comm.nranks ||
	    nccl_bytes(early->build, arguments) == UNKNOWN)
		return;

	struct queue *queue = table_obtain(&early->messages, &record->comm.address, sizeof(*queue));

	if (queue->tasks.count < MOST_WAITING)
		vector_push(&queue->tasks, { .header.kind = NCCL_RECORD_P2P,
					     .arguments = *arguments,
					     .called_func = arguments->func });
}

void nccl_early_stage(struct nccl_early *early, const struct nccl_task_record *record)
{
	struct queue *queue = table_obtain(&early->staged, &record->address, sizeof(*queue));

	if (record->position == 0)
		queue->tasks.count = queue->taken = 0;
	/* With one missing, the rest would be taken for others. */
	if (record->position != queue->tasks.count || record->position >= MOST_WAITING)
		release_queue(table_take(&early->staged, &record->address));
	else
		vector_push(&queue->tasks, *record);
}

static void take_collectives(struct nccl_early *early, const struct nccl_plan_record *plan,
			     struct nccl_draft *draft)
{
	uint64_t key =
		table_get(&early->staged, &plan->address) ? plan->address : plan->comm.address;
	struct queue *queue = table_get(&early->staged, &key);

	if (!queue)
		return;

	bool enough = plan->collectives <= queue->tasks.count - queue->taken;

	for (size_t i = 0; enough && i < plan->collectives; i++) {
		struct nccl_task_record task = queue->tasks.items[queue->taken++];

		task.header.kind = NCCL_RECORD_COLL;
		task.address = NCCL_NTH_TASK(i);
		vector_push(&draft->tasks, { .record = task, .partial = plan->ops_hidden });
	}
	if (!enough || plan->last || key == plan->address)
		release_queue(table_take(&early->staged, &key));
}

/* Up to 2.19 a collective is staged before its algorithm and protocol are chosen. */
static void learn_choices(const struct nccl_build *build, const struct nccl_planned_op_record *op,
			  struct nccl_task_record *task)
{
	enum nccl_constant pattern =
		nccl_constant_of(build, op->pattern, NCCL_PATTERN_RING, NCCL_PATTERN_TREE);

	if (op->proto != NCCL_UNKNOWN_CHOICE)
		task->proto = op->proto;
	if (pattern != NCCL_CONSTANT_COUNT)
		task->algo = pattern == NCCL_PATTERN_TREE ? ALGORITHM_TREE : ALGORITHM_RING;
}

/* The draft's tasks are just the collectives so far. */
static void link_collectives(const struct nccl_build *build, struct nccl_draft *draft)
{
	vector_for_each(&draft->ops, op) {
		uint64_t position = (op->task - NCCL_NTH_TASK(0)) / 2;

		if (op->number % 2 || position >= draft->tasks.count)
			continue;

		struct nccl_draft_task *task = &draft->tasks.items[position];

		learn_choices(build, op, &task->record);
		if (build->version < NCCL_SINCE_ORDERED_OPS)
			task->channels |= UINT64_C(1) << op->channel % 64;
	}
}

static void count_ops(const struct nccl_draft *draft, struct table *routes, struct table *channels)
{
	vector_for_each(&draft->ops, op) {
		if (op->number % 2 == 0)
			continue;

		struct route *route = table_obtain(
			routes, &(struct route_key){ op->peer, op->func, 0 }, sizeof(*route));
		struct channel *channel = table_obtain(
			channels, &(struct route_key){ op->peer, op->func, op->channel },
			sizeof(*channel));

		channel->ops++;
		route->messages = MAX(route->messages, channel->ops);
	}
}

/* A plan takes those that it has ops for. Nothing places the others, so the last has them. */
static void take_messages(struct queue *queue, const struct nccl_plan_record *plan,
			  const struct table *routes, struct nccl_draft *draft)
{
	size_t kept = 0;

	vector_for_each(&queue->tasks, task) {
		struct route *route =
			table_get(routes, &(struct route_key){ task->arguments.root,
							       task->arguments.func, 0 });

		if (!plan->last && (!route || route->tasks.count == route->messages)) {
			queue->tasks.items[kept++] = *task;
			continue;
		}
		if (route)
			vector_push(&route->tasks, draft->tasks.count);
		task->address = NCCL_NTH_TASK(draft->tasks.count);
		vector_push(&draft->tasks, { .record = *task, .partial = plan->ops_hidden });
	}
	queue->tasks.count = kept;
}

static void link_messages(const struct table *routes, const struct table *channels,
			  struct nccl_draft *draft)
{
	struct route *route;

	vector_for_each(&draft->ops, op) {
		if (op->number % 2 == 0)
			continue;
		route = table_get(routes, &(struct route_key){ op->peer, op->func, 0 });

		struct channel *channel =
			table_get(channels, &(struct route_key){ op->peer, op->func, op->channel });
		bool certain =
			route->tasks.count == route->messages && channel->ops == route->messages;

		op->task = certain ? NCCL_NTH_TASK(route->tasks.items[channel->linked++]) : 0;
		route->doubtful |= !certain;
	}
	table_for_each(routes, route)
		vector_for_each(&route->tasks, index)
			draft->tasks.items[*index].partial |= route->doubtful;
}

static void release_route(void *value)
{
	struct route *route = value;

	free(route->tasks.items);
	free(route);
}

void nccl_early_complete(struct nccl_early *early, const struct nccl_plan_record *plan,
			 struct nccl_draft *draft)
{
	const struct nccl_build *build = early->build;
	struct table routes = TABLE_OF(struct route_key), channels = TABLE_OF(struct route_key);
	struct queue *messages = table_get(&early->messages, &plan->comm.address);

	vector_for_each(&draft->ops, op)
		op->func = nccl_early_func(build, op->number,
					   op->pattern == build->abi.constants[NCCL_PATTERN_SEND]);
	take_collectives(early, plan, draft);
	link_collectives(build, draft);
	/* Or the op of a collective that was missed would take a message's place for its own. */
	vector_for_each(&draft->ops, op)
		if (op->task >= NCCL_NTH_TASK(draft->tasks.count))
			op->task = 0;

	count_ops(draft, &routes, &channels);
	if (messages)
		take_messages(messages, plan, &routes, draft);
	link_messages(&routes, &channels, draft);
	table_clear(&routes, release_route);
	table_clear(&channels, free);
	if (plan->last)
		release_queue(table_take(&early->messages, &plan->comm.address));
}
