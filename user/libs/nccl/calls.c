/*
 * NCCL sorts a group's tasks by size, so a task finds its call by what was passed, and among
 * calls that passed the same, takes the oldest.
 */
#include "libs/nccl/calls.h"

#include "libs/nccl/names.h"

/* Calls that never become tasks, as in a graph's capture, must not pile up. */
enum { MOST_PENDING = 1 << 16, MOST_SPLIT = 1 << 10 };

/* In bytes, since NCCL turns an all-gather or a broadcast into one of int8. */
struct signature {
	uint64_t input, output, bytes;
	uint32_t func;
	int32_t root;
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
	VECTOR(struct nccl_call) split;
};

struct nccl_calls nccl_calls_new(const struct nccl_build *build, struct source *source)
{
	return (struct nccl_calls){ build, source, TABLE_OF(uint64_t) };
}

static struct signature signature_of(const struct nccl_build *build,
				     const struct nccl_arguments *arguments)
{
	return (struct signature){ arguments->input, arguments->output,
				   nccl_bytes(build, arguments), arguments->func, arguments->root };
}

static void release(void *value)
{
	struct comm_calls *waiting = value;

	if (!waiting)
		return;
	table_clear(&waiting->chains, free);
	free(waiting->pending.items);
	free(waiting->split.items);
	free(waiting);
}

void nccl_calls_forget(struct nccl_calls *calls, const struct nccl_comm *comm)
{
	release(table_take(&calls->by_comm, &comm->address));
}

void nccl_calls_forget_all(struct nccl_calls *calls)
{
	table_clear(&calls->by_comm, release);
}

static void keep(struct nccl_calls *calls, const struct nccl_comm *comm, struct nccl_call call,
		 bool split)
{
	struct comm_calls *waiting = table_get(&calls->by_comm, &comm->address);

	if (!waiting || waiting->pending.count == MOST_PENDING ||
	    waiting->split.count == MOST_SPLIT) {
		release(waiting);
		waiting = NEW(struct comm_calls);
		waiting->chains = TABLE_OF(struct signature);
		table_put(&calls->by_comm, &comm->address, waiting);
	}
	if (split) {
		vector_push(&waiting->split, call);
		return;
	}

	struct signature signature = signature_of(calls->build, &call.arguments);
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

void nccl_calls_add(struct nccl_calls *calls, const struct nccl_call_record *record)
{
	const struct nccl_function *function = nccl_function(calls->build, record->arguments.func);
	struct span span = source_open(calls->source, SPAN_API, function->name, &record->header);

	nccl_describe(calls->build, &record->comm, &record->arguments, &span);
	source_deliver(calls->source, &span);

	/* NCCL drops a collective that is empty, and copies for one that has a single rank. */
	bool makes_tasks = function->kind == NCCL_KIND_P2P ||
			   (function->kind != NCCL_KIND_OTHER && record->arguments.count &&
			    record->comm.nranks > 1);

	if (record->comm.address && makes_tasks)
		keep(calls, &record->comm,
		     (struct nccl_call){ span.numbers[SPAN_ID], record->arguments },
		     function->kind == NCCL_KIND_SPLIT);
}

/* Each piece lies at the start of the call's buffer, or at its peer's place in it. */
static const struct nccl_call *find_split(const struct nccl_build *build,
					  const struct comm_calls *waiting,
					  const struct nccl_task_record *task)
{
	const struct nccl_arguments *piece = &task->arguments;
	uint64_t place = (uint64_t)piece->root * nccl_bytes(build, piece);
	bool sends = piece->func == build->abi.constants[NCCL_SEND];
	const struct nccl_call *found = NULL;

	vector_for_each(&waiting->split, call) {
		const struct nccl_arguments *whole = &call->arguments;
		uint64_t buffer = sends ? whole->input : whole->output;

		if (whole->func != task->called_func || whole->count != piece->count ||
		    (piece->output != buffer && piece->output != buffer + place))
			continue;
		/* Two calls on the same buffers cannot be told apart. */
		if (found)
			return NULL;
		found = call;
	}
	return found;
}

const struct nccl_call *nccl_calls_claim(struct nccl_calls *calls, const struct nccl_comm *comm,
					 const struct nccl_task_record *task)
{
	struct comm_calls *waiting = table_get(&calls->by_comm, &comm->address);

	if (!waiting)
		return NULL;
	if (task->called_func != task->arguments.func)
		return find_split(calls->build, waiting, task);

	struct signature signature = signature_of(calls->build, &task->arguments);
	struct chain *chain = table_get(&waiting->chains, &signature);

	if (!chain)
		return NULL;

	const struct pending *oldest = &waiting->pending.items[chain->first];

	chain->first = oldest->next_alike;
	if (!chain->first)
		free(table_take(&waiting->chains, &signature));
	return &oldest->call;
}
