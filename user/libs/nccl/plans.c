#include "libs/nccl/plans.h"

#include <string.h>

#include "libs/nccl/names.h"

struct draft {
	VECTOR(struct nccl_task_record) tasks;
	VECTOR(struct nccl_planned_op_record) ops;
};

struct nccl_plans nccl_plans_new(struct nccl_calls *calls, struct nccl_tasks *tasks)
{
	return (struct nccl_plans){ calls->build, calls->source, calls, tasks, TABLE_OF(uint64_t) };
}

static struct draft *draft_of(struct nccl_plans *plans, const struct record_header *header)
{
	return table_obtain(&plans->drafts, &(uint64_t){ header->tid }, sizeof(struct draft));
}

static void release(void *value)
{
	struct draft *draft = value;

	free(draft->tasks.items);
	free(draft->ops.items);
	free(draft);
}

void nccl_plans_add_task(struct nccl_plans *plans, const struct nccl_task_record *record)
{
	vector_push(&draft_of(plans, &record->header)->tasks, *record);
}

void nccl_plans_add_op(struct nccl_plans *plans, const struct nccl_planned_op_record *record)
{
	vector_push(&draft_of(plans, &record->header)->ops, *record);
}

void nccl_plans_forget(struct nccl_plans *plans)
{
	table_clear(&plans->drafts, release);
}

static const char *word_at(const char (*words)[WORD_BYTES], size_t count, size_t index)
{
	return index < count && *words[index] ? words[index] : NULL;
}

/* `launched` counts the communicator's collectives so far, by function. */
static void describe_collective(const struct nccl_build *build, const struct nccl_plan_record *plan,
				const struct nccl_task_record *task, uint64_t *launched,
				struct span *span)
{
	uint32_t func = task->arguments.func;
	uint64_t total = 0;

	span->words[SPAN_ALGO] = word_at(build->algorithms, NCCL_ALGORITHMS, task->algo);
	span->words[SPAN_PROTO] = word_at(build->protocols, NCCL_PROTOCOLS, task->proto);
	if (task->channels)
		span_set(span, SPAN_CHANNELS, task->channels);
	/* NCCL does not count a graph's replays. */
	if (plan->persistent || func >= NCCL_COLLECTIVES)
		return;
	for (size_t i = 0; i < NCCL_COLLECTIVES; i++)
		total += launched[i];
	span_set(span, SPAN_SEQ, total);
	span_set(span, SPAN_OP_SEQ, launched[func]++);
}

static struct span describe_task(struct nccl_plans *plans, const struct nccl_plan_record *plan,
				 const struct nccl_task_record *task, uint64_t *launched)
{
	bool collective = task->header.kind == NCCL_RECORD_COLL;
	struct nccl_arguments arguments = task->arguments;
	struct span span =
		source_open(plans->source, collective ? SPAN_COLL : SPAN_P2P,
			    nccl_function(plans->build, arguments.func)->name, &plan->header);
	/* A replay has no call of its own. */
	const struct nccl_call *call =
		plan->persistent ? NULL : nccl_calls_claim(plans->calls, &plan->comm, task);

	if (call && call->span_id)
		span_set(&span, SPAN_CALL, call->span_id);
	if (call) {
		arguments.count = call->arguments.count;
		arguments.dtype = call->arguments.dtype;
	}
	nccl_describe(plans->build, &plan->comm, &arguments, &span);
	if (collective)
		describe_collective(plans->build, plan, task, launched, &span);
	return span;
}

struct task_key {
	uint64_t address, func;
};

static void launch(struct nccl_plans *plans, const struct nccl_plan_record *plan,
		   const struct draft *draft)
{
	struct span span = source_open(plans->source, SPAN_GROUP, "Group", &plan->header);
	struct table by_address = TABLE_OF(struct task_key);
	uint64_t launched[NCCL_COLLECTIVES];

	span_set(&span, SPAN_COMM, plan->comm.hash);
	span_set(&span, SPAN_RANK, plan->comm.rank);
	memcpy(launched, plan->launched, sizeof(launched));

	struct nccl_group *group = nccl_group_new(&span, &plan->proxy);

	vector_for_each(&draft->tasks, task) {
		span = describe_task(plans, plan, task, launched);
		table_put(&by_address, &(struct task_key){ task->address, task->arguments.func },
			  nccl_group_add_task(group, &span));
	}
	vector_for_each(&draft->ops, op) {
		/* The ops of fused broadcasts belong to no task. */
		struct nccl_task *task =
			table_get(&by_address, &(struct task_key){ op->task, op->func });

		if (task)
			nccl_task_expect(task, op);
	}
	table_clear(&by_address, NULL);
	nccl_tasks_launch(plans->tasks, group);
}

void nccl_plans_launch(struct nccl_plans *plans, const struct nccl_plan_record *record)
{
	struct draft *draft =
		table_take(&plans->drafts, &(uint64_t){ record->header.tid }) ?: NEW(struct draft);
	bool whole = draft->tasks.count + draft->ops.count == record->items;
	/* From 2.27 a graph's plan with no proxy op passes here once, when it is captured. */
	bool runs = !record->persistent || record->deferred;

	if (record->deferred)
		nccl_calls_note_graph(plans->calls, &record->comm);
	if (whole && runs)
		launch(plans, record, draft);
	/* Whatever the launcher has not claimed by its last plan never became a task. */
	if (record->last && !record->deferred)
		nccl_calls_forget(plans->calls, &record->comm);
	release(draft);
}
