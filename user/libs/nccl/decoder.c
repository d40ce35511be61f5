#include "libs/nccl/decoder.h"

#include <stdio.h>

#include "libs/nccl/control.h"
#include "libs/nccl/names.h"
#include "libs/nccl/ops.h"
#include "libs/nccl/plans.h"

struct membership {
	uint64_t hash, rank;
};

struct decoder {
	const struct nccl_build *build;
	struct source *source;
	struct table announced; /* memberships */
	struct nccl_calls calls;
	struct nccl_plans plans;
	struct nccl_tasks tasks;
	struct nccl_ops ops;
	struct nccl_control control;
	bool awaits_check; /* the probes send nothing until a table's layout has been checked */
};

union record {
	struct nccl_call_record call;
	struct nccl_task_record task;
	struct nccl_planned_op_record planned_op;
	struct nccl_plan_record plan;
	struct nccl_op_record op;
	struct nccl_step_record step;
	struct nccl_control_record control;
	struct nccl_work_counters_record work;
	struct nccl_kernel_record kernel;
};

static const size_t record_bytes[NCCL_RECORD_KINDS] = {
	[NCCL_RECORD_CALL] = sizeof(struct nccl_call_record),
	[NCCL_RECORD_COLL] = sizeof(struct nccl_task_record),
	[NCCL_RECORD_P2P] = sizeof(struct nccl_task_record),
	[NCCL_RECORD_STAGED_COLL] = sizeof(struct nccl_task_record),
	[NCCL_RECORD_PLANNED_OP] = sizeof(struct nccl_planned_op_record),
	[NCCL_RECORD_PLAN] = sizeof(struct nccl_plan_record),
	[NCCL_RECORD_OP_START] = sizeof(struct nccl_op_record),
	[NCCL_RECORD_OP_STOP] = sizeof(struct nccl_op_record),
	[NCCL_RECORD_STEP_STATE] = sizeof(struct nccl_step_record),
	[NCCL_RECORD_STEP_STOP] = sizeof(struct nccl_step_record),
	[NCCL_RECORD_CONTROL] = sizeof(struct nccl_control_record),
	[NCCL_RECORD_WORK_COUNTERS] = sizeof(struct nccl_work_counters_record),
	[NCCL_RECORD_KERNEL_START] = sizeof(struct nccl_kernel_record),
	[NCCL_RECORD_KERNEL_STOP] = sizeof(struct nccl_kernel_record),
};

void *nccl_decoder_new(const struct build *build, struct source *source)
{
	const struct nccl_build *nccl = (const struct nccl_build *)build;
	struct decoder *decoder = NEW(struct decoder);

	decoder->build = nccl;
	decoder->source = source;
	decoder->announced = TABLE_OF(struct membership);
	decoder->calls = nccl_calls_new(nccl, source);
	nccl_tasks_init(&decoder->tasks, nccl, source);
	decoder->plans = nccl_plans_new(&decoder->calls, &decoder->tasks);
	decoder->ops = nccl_ops_new(&decoder->tasks);
	decoder->control = nccl_control_new(nccl, source);
	decoder->awaits_check = nccl->abi.layout.trust == NCCL_UNCHECKED;
	return decoder;
}

static void announce(struct decoder *decoder, const struct nccl_comm *comm, int64_t time_ns)
{
	const struct nccl_layout *layout = &decoder->build->abi.layout;
	struct membership membership = { comm->hash, comm->rank };

	if (!comm->address || layout->comm_hash == NCCL_ABSENT ||
	    table_get(&decoder->announced, &membership))
		return;
	table_put(&decoder->announced, &membership, decoder);

	struct trace_comm event = {
		.time_ns = time_ns,
		.comm = comm->hash,
		.rank = comm->rank,
		.nranks = comm->nranks,
		.device = comm->device,
		.node = comm->node,
		.has_node = comm->node >= 0 && comm->node < comm->nranks,
	};

	if (layout->comm_bus_id != NCCL_ABSENT)
		nccl_format_bus_id(event.bus_id, sizeof(event.bus_id), comm->bus_id);
	source_deliver_comm(decoder->source, event);
}

static void add_call(struct decoder *decoder, const struct nccl_call_record *record)
{
	announce(decoder, &record->comm, record->header.time_ns);
	nccl_calls_add(&decoder->calls, record);
	if (decoder->build->version < NCCL_SINCE_PROFILER && !decoder->build->base.calls_only)
		nccl_early_add_call(&decoder->plans.early, record);
}

static void add_op(struct decoder *decoder, struct nccl_op_record record)
{
	if (decoder->build->version < NCCL_SINCE_PROFILER)
		record.func = nccl_early_func(decoder->build, record.number, record.sends);
	if (record.header.kind == NCCL_RECORD_OP_START)
		nccl_ops_start(&decoder->ops, &record);
	else
		nccl_ops_stop(&decoder->ops, &record);
}

bool nccl_decode(void *context, const struct record_header *header, size_t bytes)
{
	struct decoder *decoder = context;
	const union record *record = (const union record *)header;

	if (header->kind >= NCCL_RECORD_KINDS || bytes < record_bytes[header->kind])
		return false;
	if (decoder->awaits_check) {
		decoder->source->since_ns = header->time_ns;
		decoder->awaits_check =
			header->kind == NCCL_RECORD_CALL && !record->call.comm.address;
	}
	switch (header->kind) {
	case NCCL_RECORD_CALL:
		add_call(decoder, &record->call);
		break;
	case NCCL_RECORD_STAGED_COLL:
		nccl_early_stage(&decoder->plans.early, &record->task);
		break;
	case NCCL_RECORD_COLL:
	case NCCL_RECORD_P2P:
		nccl_plans_add_task(&decoder->plans, &record->task);
		break;
	case NCCL_RECORD_PLANNED_OP:
		nccl_plans_add_op(&decoder->plans, &record->planned_op);
		break;
	case NCCL_RECORD_PLAN:
		announce(decoder, &record->plan.comm, header->time_ns);
		nccl_plans_launch(&decoder->plans, &record->plan);
		break;
	case NCCL_RECORD_OP_START:
	case NCCL_RECORD_OP_STOP:
		add_op(decoder, record->op);
		break;
	case NCCL_RECORD_STEP_STATE:
	case NCCL_RECORD_STEP_STOP:
		return nccl_ops_step(&decoder->ops, &record->step);
	case NCCL_RECORD_WORK_COUNTERS:
		nccl_plans_add_work(&decoder->plans, &record->work);
		break;
	case NCCL_RECORD_KERNEL_START:
	case NCCL_RECORD_KERNEL_STOP:
		nccl_tasks_add_kernel(&decoder->tasks, &record->kernel);
		break;
	case NCCL_RECORD_CONTROL:
		nccl_control_add(&decoder->control, &record->control);
		break;
	}
	return true;
}

void nccl_decoder_tick(void *context, int64_t now_ns)
{
	struct decoder *decoder = context;

	nccl_calls_tick(&decoder->calls, now_ns);
	nccl_tasks_tick(&decoder->tasks, now_ns);
}

struct sampled nccl_decoder_sample(void *context, const struct memory *memory)
{
	struct decoder *decoder = context;

	nccl_tasks_sample(&decoder->tasks, memory);
	return nccl_ops_sample(&decoder->ops, memory);
}

void nccl_decoder_cut(void *context, struct cut cut)
{
	struct decoder *decoder = context;

	nccl_ops_cut(&decoder->ops, cut);
	nccl_tasks_cut(&decoder->tasks, cut);
	nccl_control_cut(&decoder->control, cut);
	nccl_plans_forget(&decoder->plans, cut.partial && !cut.ends_window);
	nccl_calls_forget_all(&decoder->calls);
}

void nccl_decoder_free(void *context)
{
	struct decoder *decoder = context;

	table_clear(&decoder->announced, NULL);
	nccl_kernels_free(&decoder->tasks.kernels);
	free(decoder);
}
