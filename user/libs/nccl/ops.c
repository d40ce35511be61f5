#include "libs/nccl/ops.h"

#include "libs/nccl/active.h"
#include "libs/nccl/names.h"
#include "libs/nccl/progress.h"

/* NCCL_STEPS: a connection's buffer has this many slots, and a step holds one or more. */
enum { SLOTS = 8 };

struct op {
	struct span span;
	uint64_t bytes_at_start;
	uint64_t step_bytes;
	int64_t sized_steps;
	struct span *phases; /* by slot, from the first step on; one with no name is not open */

	uint64_t sub; /* 0 if its start was missed */
	int32_t slice_steps;
	struct nccl_counters stepped; /* by its step records */
	struct nccl_progress progress;

	/* The last sample. It is another op's if this one turns out to have stopped before it. */
	struct nccl_counters sampled;
	int64_t sampled_from_ns, sampled_until_ns;
};

static const char *const phase_names[NCCL_CONSTANT_COUNT] = {
	[NCCL_SEND_GPU_WAIT] = "SendGpuWait", [NCCL_SEND_WAIT] = "SendWait",
	[NCCL_RECV_WAIT] = "RecvWait",	      [NCCL_RECV_FLUSH_WAIT] = "RecvFlushWait",
	[NCCL_RECV_GPU_WAIT] = "RecvGpuWait",
};

struct nccl_ops nccl_ops_new(struct nccl_tasks *tasks)
{
	return (struct nccl_ops){ tasks->build, tasks->source, tasks,
				  .running = TABLE_OF(uint64_t) };
}

/* One network transfer takes `slice_steps` of NCCL's raw steps; its profiler counts transfers. */
static int64_t in_slices(int64_t steps, int64_t slice_steps)
{
	return slice_steps > 1 ? (steps + slice_steps - 1) / slice_steps : steps;
}

static struct op *open_op(struct nccl_ops *ops, const struct record_header *header, bool sends,
			  int channel)
{
	struct op *op = NEW(struct op);

	op->span = source_open(ops->source, SPAN_PROXY, sends ? "Send" : "Recv", header);
	op->span.place.sends = sends;
	span_set(&op->span, SPAN_CHANNEL, channel);
	return op;
}

static void describe_op(const struct nccl_ops *ops, struct span *span,
			const struct nccl_op_record *record)
{
	span->place.p2p = nccl_function(ops->build, record->func)->kind == NCCL_KIND_P2P;
	/* Before the profiler, a collective's peer is a rank in whichever owns the connection. */
	if (ops->build->version >= NCCL_SINCE_PROFILER || span->place.p2p ||
	    nccl_tasks_owns_connection(ops->tasks, record))
		span_set(span, SPAN_PEER, record->peer);
	span->pxn = !span_has(span, SPAN_PARENT) && nccl_tasks_is_siblings(ops->tasks, record);
	span_set(span, SPAN_STEPS, in_slices(record->steps, record->slice_steps));
	span_set(span, SPAN_CHUNK_SIZE, (int64_t)record->chunk_size * record->slice_steps);
}

static void close_op(struct nccl_ops *ops, struct op *op, struct cut cut)
{
	for (size_t slot = 0; op->phases && slot < SLOTS; slot++)
		if (op->phases[slot].name) {
			op->phases[slot].partial |= !cut.unfinished;
			source_deliver_cut(ops->source, &op->phases[slot], cut);
		}
	source_deliver_cut(ops->source, &op->span, cut);
	free(op->phases);
	free(op);
}

void nccl_ops_start(struct nccl_ops *ops, const struct nccl_op_record *record)
{
	struct op *aborted = table_get(&ops->running, &record->sub);
	struct op *op = open_op(ops, &record->header, record->sends, record->channel);
	int64_t task = nccl_tasks_start_op(ops->tasks, record);

	if (aborted)
		close_op(ops, aborted, (struct cut){ .unfinished = true });
	if (task)
		span_set(&op->span, SPAN_PARENT, task);
	describe_op(ops, &op->span, record);
	op->bytes_at_start = record->bytes;
	op->sub = record->sub;
	op->slice_steps = record->slice_steps;
	ops->changed_ns = record->header.time_ns;
	table_put(&ops->running, &record->sub, op);
}

static int64_t bytes_moved(const struct nccl_ops *ops, const struct op *op,
			   const struct nccl_op_record *stop)
{
	int64_t steps = op->span.numbers[SPAN_STEPS];

	if (op->span.partial || stop->bytes == NCCL_UNKNOWN_BYTES)
		return UNKNOWN;
	/* The total runs on across ops. */
	if (ops->build->version < NCCL_SINCE_STEP_SIZES)
		return op->bytes_at_start == NCCL_UNKNOWN_BYTES
			       ? UNKNOWN
			       : (int64_t)(stop->bytes - op->bytes_at_start);
	if (op->sized_steps == steps)
		return op->step_bytes;
	return steps == 1 ? (int64_t)stop->bytes : UNKNOWN;
}

static void accept_sample(struct op *op, int64_t ran_until_ns)
{
	if (op->sampled_until_ns && op->sampled_until_ns <= ran_until_ns)
		nccl_progress_observe(&op->progress, &op->span, op->sampled, op->sampled_from_ns,
				      op->sampled_until_ns);
	op->sampled_until_ns = 0;
}

void nccl_ops_stop(struct nccl_ops *ops, const struct nccl_op_record *record)
{
	struct op *op = table_take(&ops->running, &record->sub);

	if (!op) {
		op = open_op(ops, &record->header, record->sends, record->channel);
		source_backdate(ops->source, &op->span);
	}
	describe_op(ops, &op->span, record);

	int64_t bytes = bytes_moved(ops, op, record);

	if (bytes >= 0)
		span_set(&op->span, SPAN_BYTES, bytes);
	op->span.end_ns = ops->changed_ns = record->header.time_ns;
	accept_sample(op, op->span.end_ns);
	nccl_progress_describe(&op->progress, &op->span);

	struct span stopped = op->span;

	close_op(ops, op, (struct cut){ .time_ns = record->header.time_ns });
	nccl_tasks_stop_op(ops->tasks, record, &stopped);
}

struct sampled nccl_ops_sample(struct nccl_ops *ops, const struct memory *memory)
{
	int64_t from_ns = clock_ns(CLOCK_MONOTONIC);
	struct op *op;

	table_for_each(&ops->running, op) {
		struct nccl_active_op read = { .sub = op->sub };
		bool is_read =
			op->sub && nccl_read_counters(&ops->build->abi.layout, memory, &read);
		int64_t until_ns = clock_ns(CLOCK_MONOTONIC);

		accept_sample(op, INT64_MAX);
		op->sampled = (struct nccl_counters){ in_slices(read.received, op->slice_steps),
						      in_slices(read.transmitted, op->slice_steps),
						      in_slices(read.done, op->slice_steps) };
		op->sampled_from_ns = from_ns;
		op->sampled_until_ns = is_read ? until_ns : 0;
		from_ns = until_ns;
	}
	return (struct sampled){ ops->running.count, ops->changed_ns };
}

/* A step record shows the counters both just before and just after it. */
static void count_step(struct op *op, enum nccl_constant state, bool stops, int64_t time_ns)
{
	nccl_progress_observe(&op->progress, &op->span, op->stepped, time_ns, time_ns);
	if (stops)
		op->stepped.done++;
	else if (state == NCCL_RECV_FLUSH_WAIT)
		op->stepped.received++;
	else if (state == NCCL_SEND_WAIT || state == NCCL_RECV_GPU_WAIT)
		op->stepped.transmitted++;
	nccl_progress_observe(&op->progress, &op->span, op->stepped, time_ns, time_ns);
}

static struct span open_phase(struct nccl_ops *ops, const struct op *op, enum nccl_constant state,
			      const struct nccl_step_record *record)
{
	struct span phase =
		source_open(ops->source, SPAN_STEP, phase_names[state], &record->header);

	span_set(&phase, SPAN_PARENT, op->span.numbers[SPAN_ID]);
	span_set(&phase, SPAN_CHANNEL, record->channel);
	span_set(&phase, SPAN_STEP_INDEX, in_slices(record->step, record->slice_steps));
	phase.place.sends = record->sends;
	phase.place.p2p = op->span.place.p2p;
	phase.place.slot = in_slices((uint32_t)record->step % SLOTS, record->slice_steps);
	return phase;
}

/* Each state ends the phase before it and begins its own; the stop ends the last. */
bool nccl_ops_step(struct nccl_ops *ops, const struct nccl_step_record *record)
{
	enum nccl_constant first = record->sends ? NCCL_SEND_GPU_WAIT : NCCL_RECV_WAIT;
	enum nccl_constant last = record->sends ? NCCL_SEND_WAIT : NCCL_RECV_GPU_WAIT;
	enum nccl_constant state =
		record->header.kind == NCCL_RECORD_STEP_STOP
			? last + 1
			: nccl_constant_of(ops->build, record->state, first, last);
	struct op *op = table_get(&ops->running, &record->sub);

	if (state == NCCL_CONSTANT_COUNT)
		return false;
	if (!op) {
		op = open_op(ops, &record->header, record->sends, record->channel);
		source_backdate(ops->source, &op->span);
		table_put(&ops->running, &record->sub, op);
	}
	/* Receives that share a request all report each of its steps, even those that are over. */
	if (span_has(&op->span, SPAN_STEPS) &&
	    in_slices(record->step, record->slice_steps) >= op->span.numbers[SPAN_STEPS])
		return true;
	count_step(op, state, state > last, record->header.time_ns);
	if (!op->phases)
		op->phases = must(calloc(SLOTS, sizeof(*op->phases)));

	struct span *phase = &op->phases[(uint32_t)record->step % SLOTS];

	if (!phase->name && state > first) {
		*phase = open_phase(ops, op, state - 1, record);
		phase->start_ns = op->span.start_ns;
		phase->partial = true;
	}
	op->span.end_ns = phase->end_ns = record->header.time_ns;
	if (phase->name)
		source_deliver(ops->source, phase);
	phase->name = NULL;
	if (state <= last)
		*phase = open_phase(ops, op, state, record);
	/* Nothing has moved yet, and by now NCCL has touched the total. */
	if (state == first && record->step == 0 && op->bytes_at_start == NCCL_UNKNOWN_BYTES)
		op->bytes_at_start = record->bytes;
	if (state == first + 1 && record->bytes != NCCL_UNKNOWN_BYTES) {
		op->step_bytes += record->bytes;
		op->sized_steps++;
	}
	return true;
}

void nccl_ops_cut(struct nccl_ops *ops, struct cut cut)
{
	struct op *op;

	table_for_each(&ops->running, op)
		close_op(ops, op, cut);
	table_clear(&ops->running, NULL);
}
