/*
 * NCCL sorts a group's tasks by size, so a task finds its call by what was passed, and among
 * calls that passed the same, takes the oldest.
 */
#include "libs/nccl/calls.h"

#include "libs/nccl/names.h"

/* Calls that never become tasks, as in a graph's capture, must not pile up. */
enum { MOST_PENDING = 1 << 16 };

/* In bytes, since NCCL turns an all-gather or a broadcast into one of int8. */
struct signature {
	uint64_t input, output, bytes;
	uint16_t func, called_func;
	int32_t root;
};

/* A launch or a capture follows its calls sooner than this, unless it has to connect first. */
#define LONGEST_HOLD_NS (500 * NS_PER_MS)

struct call_span {
	struct span span;
	bool is_collective, is_claimed;
};

struct pending {
	struct nccl_call call;
	size_t next_alike; /* an index; 0 ends the chain */
};

/* Unclaimed calls with one signature. */
struct chain {
	size_t first, last;
};

struct comm_calls {
	VECTOR(struct pending) pending;
	struct table chains;
	VECTOR(struct call_span) spans; /* by id */
	size_t delivered, broadcasts;
	bool has_graphs, has_empty_plan;
};

struct nccl_calls nccl_calls_new(const struct nccl_build *build, struct source *source)
{
	return (struct nccl_calls){ build, source, TABLE_OF(uint64_t) };
}

static struct signature signature_of(const struct nccl_build *build,
				     const struct nccl_arguments *task, uint32_t called_func)
{
	return (struct signature){ task->input, task->output, nccl_bytes(build, task),
				   task->func,	called_func,  task->root };
}

static bool is_broadcast(const struct nccl_calls *calls, const struct nccl_call *call)
{
	return call->arguments.func == calls->build->abi.constants[NCCL_BROADCAST];
}

bool nccl_calls_has_broadcast(const struct nccl_calls *calls, const struct nccl_comm *comm)
{
	const struct comm_calls *waiting = table_get(&calls->by_comm, &comm->address);

	return waiting && waiting->broadcasts;
}

static void deliver_held(const struct nccl_calls *calls, struct comm_calls *waiting)
{
	while (waiting && waiting->delivered < waiting->spans.count)
		source_deliver(calls->source, &waiting->spans.items[waiting->delivered++].span);
}

static void release(void *value)
{
	struct comm_calls *waiting = value;

	if (!waiting)
		return;
	table_clear(&waiting->chains, free);
	free(waiting->pending.items);
	free(waiting->spans.items);
	free(waiting);
}

void nccl_calls_deliver(struct nccl_calls *calls, const struct nccl_comm *comm)
{
	deliver_held(calls, table_get(&calls->by_comm, &comm->address));
}

static void forget(struct nccl_calls *calls, const struct nccl_comm *comm)
{
	nccl_calls_deliver(calls, comm);
	release(table_take(&calls->by_comm, &comm->address));
}

void nccl_calls_tick(struct nccl_calls *calls, int64_t now_ns)
{
	struct comm_calls *waiting;

	table_for_each(&calls->by_comm, waiting)
		if (waiting->spans.count &&
		    now_ns - waiting->spans.items->span.start_ns > LONGEST_HOLD_NS) {
			deliver_held(calls, waiting);
			waiting->spans.count = waiting->delivered = 0;
		}
}

/* Of a collective that has no task of NCCL's, only the call shows. */
static void deliver_as_task(const struct nccl_calls *calls, struct span span)
{
	span.category = SPAN_COLL;
	span.words[SPAN_TIMING] = TIMING_LAUNCH;
	span.place.has_arrow = false;
	span_set(&span, SPAN_CALL, span.numbers[SPAN_ID]);
	source_identify(calls->source, &span);
	source_deliver(calls->source, &span);
}

void nccl_calls_conclude(struct nccl_calls *calls, const struct nccl_comm *comm)
{
	struct comm_calls *waiting = table_get(&calls->by_comm, &comm->address);

	deliver_held(calls, waiting);
	for (size_t i = 0; waiting && waiting->has_empty_plan && i < waiting->spans.count; i++)
		if (waiting->spans.items[i].is_collective && !waiting->spans.items[i].is_claimed)
			deliver_as_task(calls, waiting->spans.items[i].span);
	forget(calls, comm);
}

void nccl_calls_capture(struct nccl_calls *calls, const struct nccl_comm *comm, size_t tasks)
{
	struct comm_calls *waiting = table_get(&calls->by_comm, &comm->address);

	if (!waiting)
		return;

	size_t count = waiting->pending.count;
	int64_t from_ns =
		tasks && tasks <= count ? waiting->pending.items[count - tasks].call.time_ns : 0;

	vector_for_each(&waiting->spans, held)
		held->span.captured = held->span.start_ns >= from_ns;
	forget(calls, comm);
}

void nccl_calls_note_empty_plan(struct nccl_calls *calls, const struct nccl_comm *comm)
{
	struct comm_calls *waiting = table_get(&calls->by_comm, &comm->address);

	if (waiting)
		waiting->has_empty_plan = true;
}

void nccl_calls_note_graph(struct nccl_calls *calls, const struct nccl_comm *comm)
{
	struct comm_calls *waiting = table_get(&calls->by_comm, &comm->address);

	if (waiting)
		waiting->has_graphs = true;
}

void nccl_calls_forget_all(struct nccl_calls *calls)
{
	struct comm_calls *waiting;

	table_for_each(&calls->by_comm, waiting)
		deliver_held(calls, waiting);
	table_clear(&calls->by_comm, release);
}

static struct comm_calls *make_room(struct nccl_calls *calls, const struct nccl_comm *comm)
{
	struct comm_calls *waiting = table_get(&calls->by_comm, &comm->address);

	if (!waiting || MAX(waiting->pending.count, waiting->spans.count) >= MOST_PENDING) {
		forget(calls, comm);
		waiting = NEW(struct comm_calls);
		waiting->chains = TABLE_OF(struct signature);
		table_put(&calls->by_comm, &comm->address, waiting);
	}
	return waiting;
}

/* `task` is one that the call will become. */
static void expect(struct nccl_calls *calls, const struct nccl_comm *comm, struct nccl_call call,
		   const struct nccl_arguments *task)
{
	struct comm_calls *waiting = make_room(calls, comm);
	struct signature signature = signature_of(calls->build, task, call.arguments.func);
	struct chain *chain = table_get(&waiting->chains, &signature);
	size_t index = waiting->pending.count;

	vector_push(&waiting->pending, { .call = call });
	if (chain) {
		waiting->pending.items[chain->last].next_alike = index;
	} else {
		chain = table_obtain(&waiting->chains, &signature, sizeof(*chain));
		chain->first = index;
	}
	chain->last = index;
}

/* Sends to, or receives from, the root alone or every rank at its own place in the buffer. */
static void expect_pieces(struct nccl_calls *calls, const struct nccl_comm *comm,
			  struct nccl_call call, enum nccl_constant direction, bool with_all)
{
	struct nccl_arguments piece = call.arguments;
	uint64_t bytes = nccl_bytes(calls->build, &piece);

	piece.func = calls->build->abi.constants[direction];
	piece.output = direction == NCCL_SEND ? piece.input : piece.output;
	piece.input = 0;
	if (!with_all)
		expect(calls, comm, call, &piece);
	for (piece.root = 0; with_all && piece.root < comm->nranks; piece.root++) {
		expect(calls, comm, call, &piece);
		piece.output += bytes;
	}
}

static void expect_split(struct nccl_calls *calls, const struct nccl_comm *comm,
			 struct nccl_call call)
{
	const uint32_t *constants = calls->build->abi.constants;
	bool gathers = call.arguments.func == constants[NCCL_GATHER];
	bool scatters = call.arguments.func == constants[NCCL_SCATTER];
	bool is_root = comm->rank == call.arguments.root;

	/* The count is the target's word, and so many pieces could not all be kept. */
	if (comm->nranks > MOST_PENDING / 2)
		return;
	if (is_root || !scatters)
		expect_pieces(calls, comm, call, NCCL_SEND, !gathers);
	if (is_root || !gathers)
		expect_pieces(calls, comm, call, NCCL_RECV, !scatters);
}

void nccl_calls_add(struct nccl_calls *calls, const struct nccl_call_record *record)
{
	const struct nccl_function *function = nccl_function(calls->build, record->arguments.func);
	struct span span = source_open(calls->source, SPAN_API, function->name, &record->header);

	nccl_describe(calls->build, &record->comm, &record->arguments, &span);
	source_set_site(calls->source, &span, record->return_address);
	span.place.has_arrow = true;
	if (calls->build->base.calls_only)
		span.words[SPAN_TIMING] = TIMING_LAUNCH;

	bool is_followed = record->comm.address && function->kind != NCCL_KIND_OTHER &&
			   !calls->build->base.calls_only;
	bool is_collective = function->kind != NCCL_KIND_P2P;
	/* NCCL drops a collective that is empty, and copies for one that has a single rank. */
	bool is_trivial = is_collective && (!record->arguments.count || record->comm.nranks <= 1);
	struct nccl_call call = { span.numbers[SPAN_ID], record->arguments, span.numbers[SPAN_SITE],
				  span.start_ns };

	if (!is_followed || is_trivial) {
		source_deliver(calls->source, &span);
		if (is_followed && span_has(&span, SPAN_BYTES))
			deliver_as_task(calls, span);
		return;
	}

	struct comm_calls *waiting = make_room(calls, &record->comm);

	vector_push(&waiting->spans, { span, is_collective, false });
	waiting->broadcasts += is_broadcast(calls, &call);
	if (function->kind == NCCL_KIND_SPLIT)
		expect_split(calls, &record->comm, call);
	else
		expect(calls, &record->comm, call, &call.arguments);
}

static int compare_to_id(const void *held, const void *id)
{
	return COMPARE(((const struct call_span *)held)->span.numbers[SPAN_ID],
		       *(const int64_t *)id);
}

const struct nccl_call *nccl_calls_claim(struct nccl_calls *calls, const struct nccl_comm *comm,
					 const struct nccl_task_record *task)
{
	struct comm_calls *waiting = table_get(&calls->by_comm, &comm->address);

	if (!waiting)
		return NULL;

	struct signature signature =
		signature_of(calls->build, &task->arguments, task->called_func);
	struct chain *chain = table_get(&waiting->chains, &signature);

	if (!chain)
		return NULL;

	struct pending *oldest = &waiting->pending.items[chain->first];
	size_t at = vector_lower_bound(&waiting->spans, &oldest->call.span_id, compare_to_id);

	if (at < waiting->spans.count &&
	    !compare_to_id(&waiting->spans.items[at], &oldest->call.span_id))
		waiting->spans.items[at].is_claimed = true;
	if (waiting->has_graphs && oldest->next_alike)
		oldest->call.span_id = oldest->call.site = 0;
	waiting->broadcasts -= is_broadcast(calls, &oldest->call);
	chain->first = oldest->next_alike;
	if (!chain->first)
		free(table_take(&waiting->chains, &signature));
	return &oldest->call;
}
