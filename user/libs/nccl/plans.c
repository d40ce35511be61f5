#include "libs/nccl/plans.h"

#include <string.h>

#include "libs/nccl/names.h"

struct comm_key {
	uint64_t address, hash;
};

struct nccl_plans nccl_plans_new(struct nccl_calls *calls, struct nccl_tasks *tasks)
{
	return (struct nccl_plans){
		.build = calls->build,
		.source = calls->source,
		.calls = calls,
		.tasks = tasks,
		.drafts = TABLE_OF(uint64_t),
		.early = nccl_early_new(calls->build),
		.counted = TABLE_OF(struct comm_key),
		.called = TABLE_OF(struct comm_key),
	};
}

static struct nccl_draft *draft_of(struct nccl_plans *plans, const struct record_header *header)
{
	return table_obtain(&plans->drafts, &(uint64_t){ header->tid }, sizeof(struct nccl_draft));
}

static void release(void *value)
{
	struct nccl_draft *draft = value;

	free(draft->tasks.items);
	free(draft->ops.items);
	free(draft->work);
	free(draft);
}

void nccl_plans_add_task(struct nccl_plans *plans, const struct nccl_task_record *record)
{
	vector_push(&draft_of(plans, &record->header)->tasks, { .record = *record });
}

void nccl_plans_add_op(struct nccl_plans *plans, const struct nccl_planned_op_record *record)
{
	vector_push(&draft_of(plans, &record->header)->ops, *record);
}

void nccl_plans_add_work(struct nccl_plans *plans, const struct nccl_work_counters_record *record)
{
	struct nccl_draft *draft = draft_of(plans, &record->header);

	draft->work = draft->work ?: NEW(struct nccl_work_counters_record);
	*draft->work = *record;
}

void nccl_plans_forget(struct nccl_plans *plans, bool lost)
{
	table_clear(&plans->drafts, release);
	table_clear(&plans->counted, free);
	table_clear(&plans->called, NULL);
	nccl_early_forget(&plans->early);
	plans->lost_count |= lost;
}

static const char *word_at(const char (*words)[WORD_BYTES], size_t count, size_t index)
{
	return index < count && *words[index] ? words[index] : NULL;
}

static void give_index(struct nccl_plans *plans, const struct nccl_comm *comm, struct span *span)
{
	if (plans->lost_count)
		return;

	int64_t *counted = table_obtain(
		&plans->counted, &(struct comm_key){ comm->address, comm->hash }, sizeof(*counted));

	span_set(span, SPAN_INDEX, (*counted)++);
}

/* `launched` counts the communicator's collectives so far, by function. */
static void describe_collective(struct nccl_plans *plans, const struct nccl_plan_record *plan,
				const struct nccl_task_record *task, uint64_t *launched,
				struct span *span)
{
	const struct nccl_build *build = plans->build;
	uint32_t func = task->arguments.func;
	uint64_t total = 0;

	span->words[SPAN_ALGO] = word_at(build->algorithms, NCCL_ALGORITHMS, task->algo);
	span->words[SPAN_PROTO] = word_at(build->protocols, NCCL_PROTOCOLS, task->proto);
	if (task->channels)
		span_set(span, SPAN_CHANNELS, task->channels);
	/* NCCL does not count a graph's replays. */
	if (plan->persistent || func >= NCCL_COLLECTIVES)
		return;
	if (build->version < NCCL_SINCE_SEQUENCE) {
		give_index(plans, &plan->comm, span);
		if (plan->has_uploads && span_has(span, SPAN_INDEX))
			span_set(span, SPAN_UPLOADED, launched[0]++ & INT64_MAX);
		return;
	}
	for (size_t i = 0; i < NCCL_COLLECTIVES; i++)
		total += launched[i];
	span_set(span, SPAN_SEQ, total);
	span_set(span, SPAN_OP_SEQ, launched[func]++);
}

static struct span describe_task(struct nccl_plans *plans, const struct nccl_plan_record *plan,
				 const struct nccl_task_record *task, const struct nccl_call *call,
				 uint64_t *launched)
{
	bool collective = task->header.kind == NCCL_RECORD_COLL;
	struct nccl_arguments arguments = task->arguments;
	struct span span =
		source_open(plans->source, collective ? SPAN_COLL : SPAN_P2P,
			    nccl_function(plans->build, arguments.func)->name, &plan->header);

	span.replay = plan->persistent;
	span.place.has_arrow = true;
	if (call && call->span_id)
		span_set(&span, SPAN_CALL, call->span_id);
	if (call && call->site)
		span_set(&span, SPAN_SITE, call->site);
	if (call) {
		arguments.count = call->arguments.count;
		arguments.dtype = call->arguments.dtype;
	}
	nccl_describe(plans->build, &plan->comm, &arguments, &span);
	if (collective)
		describe_collective(plans, plan, task, launched, &span);
	return span;
}

struct task_key {
	uint64_t address, func;
};

/* The ops of fused broadcasts, which belong to no task, differ from a task's by their function. */
static struct task_key key_of(const struct nccl_plans *plans, uint64_t address, uint32_t func)
{
	return (struct task_key){ address, plans->build->version < NCCL_SINCE_PROFILER ? 0 : func };
}

/* NCCL numbers each channel's work in the plan's order, and a pair's once. */
static void expect_work(struct nccl_plans *plans, struct nccl_draft *draft,
			const struct nccl_draft_task *drafted, struct nccl_task *task)
{
	const struct nccl_task_record *record = &drafted->record;
	bool is_second = record->pair && drafted > draft->tasks.items &&
			 drafted[-1].record.pair == record->pair;
	uint64_t numbered = is_second ? drafted[-1].record.stamped_channels : 0;

	for (uint64_t left = draft->work ? record->stamped_channels : 0; left; left &= left - 1) {
		uint32_t channel = __builtin_ctzll(left);

		draft->work->counters[channel] += !(numbered >> channel & 1);
		nccl_task_expect_kernel(plans->tasks, task,
					&(struct nccl_kernel_key){ { draft->work->rings, 0 },
								   draft->work->counters[channel],
								   channel,
								   0 });
	}
}

static void note_uncounted_work(struct nccl_plans *plans, const struct nccl_plan_record *plan)
{
	if (plans->build->abi.layout.kernel_hooks == NCCL_KERNELS_BY_PROXY)
		nccl_kernels_note_miscount(&plans->tasks->kernels, plan->comm.hash);
}

/* NCCL counts a replay's work only while the last plan that it made was a graph's. */
static void check_replay(struct nccl_plans *plans, const struct nccl_plan_record *plan)
{
	struct comm_key key = { plan->comm.address, plan->comm.hash };

	if (plan->captured)
		table_take(&plans->called, &key);
	else if (!plan->persistent)
		table_put(&plans->called, &key, plans);
	else if (plan->deferred && table_get(&plans->called, &key))
		note_uncounted_work(plans, plan);
}

static void launch(struct nccl_plans *plans, const struct nccl_plan_record *plan,
		   struct nccl_draft *draft)
{
	struct span span = source_open(plans->source, SPAN_GROUP, "Group", &plan->header);
	struct table by_address = TABLE_OF(struct task_key);
	uint64_t launched[NCCL_COLLECTIVES];

	span_set(&span, SPAN_COMM, plan->comm.hash);
	span_set(&span, SPAN_RANK, plan->comm.rank);
	memcpy(launched, plan->launched, sizeof(launched));

	struct nccl_group *group = nccl_group_new(&span, plan);

	vector_for_each(&draft->tasks, task) {
		struct task_key key =
			key_of(plans, task->record.address, task->record.arguments.func);
		/* A replay has no call of its own. */
		const struct nccl_call *call =
			plan->persistent
				? NULL
				: nccl_calls_claim(plans->calls, &plan->comm, &task->record);
		/* A kernel waits for the callback that uploads its plan. */
		int64_t floor_ns = plan->deferred ? (int64_t)plan->header.time_ns
				   : call	  ? call->time_ns
						  : 0;

		span = describe_task(plans, plan, &task->record, call, launched);
		span.partial = task->partial;

		struct nccl_task *added =
			nccl_group_add_task(group, &span, task->channels, floor_ns);

		table_put(&by_address, &key, added);
		expect_work(plans, draft, task, added);
		if (span_get(&span, SPAN_PEER) == plan->comm.rank)
			note_uncounted_work(plans, plan);
	}
	vector_for_each(&draft->ops, op) {
		struct task_key key = key_of(plans, op->task, op->func);
		struct nccl_task *task = table_get(&by_address, &key);

		if (task && op->is_kernel)
			nccl_task_expect_kernel(plans->tasks, task,
						&(struct nccl_kernel_key){ plan->proxy, op->number,
									   op->channel, op->func });
		else if (task)
			nccl_task_expect(task, op);
	}
	table_clear(&by_address, NULL);
	nccl_tasks_launch(plans->tasks, group);
}

/* They come first in their plan, which lists none of them. */
static bool may_fuse_broadcasts(const struct nccl_plans *plans, const struct nccl_plan_record *plan,
				const struct nccl_draft *draft)
{
	return plans->build->version >= NCCL_SINCE_FUSED_BROADCASTS &&
	       !(draft->tasks.count &&
		 draft->tasks.items->record.header.kind == NCCL_RECORD_COLL) &&
	       nccl_calls_has_broadcast(plans->calls, &plan->comm);
}

void nccl_plans_launch(struct nccl_plans *plans, const struct nccl_plan_record *record)
{
	struct nccl_draft *draft = table_take(&plans->drafts, &(uint64_t){ record->header.tid })
					   ?: NEW(struct nccl_draft);
	bool whole = draft->tasks.count + draft->ops.count == record->items;
	/* From 2.27 a graph's plan with no proxy op passes here once, when it is captured. */
	bool runs = !record->persistent || record->deferred;

	if (plans->build->version < NCCL_SINCE_PROFILER) {
		nccl_early_complete(&plans->early, record, draft);
		runs &= draft->tasks.count > 0;
	}
	check_replay(plans, record);
	if (may_fuse_broadcasts(plans, record, draft))
		note_uncounted_work(plans, record);
	/* Older versions pass each plan here, with no list of its tasks. */
	if (record->captured)
		nccl_calls_capture(plans->calls, &record->comm,
				   plans->build->version >= NCCL_SINCE_PROFILER && record->last
					   ? draft->tasks.count
					   : 0);
	else if (record->deferred)
		nccl_calls_note_graph(plans->calls, &record->comm);
	else if (whole && runs && !draft->tasks.count)
		nccl_calls_note_empty_plan(plans->calls, &record->comm);
	if (!record->persistent)
		nccl_calls_deliver(plans->calls, &record->comm);
	if (whole && runs && !record->captured)
		launch(plans, record, draft);
	if (record->last && !record->deferred)
		nccl_calls_conclude(plans->calls, &record->comm);
	release(draft);
}
