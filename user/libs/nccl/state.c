#include "libs/nccl/state.h"

#include <inttypes.h>
#include <string.h>

#include "libs/nccl/active.h"
#include "libs/nccl/census.h"
#include "libs/nccl/names.h"
#include "util/text.h"

enum { MOST_QUEUED = 4096, MOST_QUEUE_READS = 1 << 16, MOST_SPARE = 64 };

enum landmark_kind {
	SERVICE, /* a thread that every live communicator has */
	CALL,
};

/* ncclResult_t is public, so these never change. The gap is ncclInProgress. */
static const char *const error_names[] = {
	NULL,
	"cuda_error",
	"system_error",
	"internal_error",
	"invalid_argument",
	"invalid_usage",
	"remote_error",
	NULL,
	"timeout",
};

static const char *const waiting_functions[] = {
	"ncclCommInitRank",	  "ncclCommInitRankConfig", "ncclCommInitRankScalable",
	"ncclCommInitAll",	  "ncclCommSplit",	    "ncclCommShrink",
	"ncclCommFinalize",	  "ncclCommDestroy",	    "ncclCommAbort",
	"ncclCommInitRankFunc",	  "ncclPreconnectFunc",	    "ncclP2PPreconnectFunc",
	"ncclCollPreconnectFunc", "ncclTransportP2pSetup",  "bootstrapInit",
	"bootstrapSplit",	  "bootstrapAllGather",
};

/* C++ puts a name after its length, and a dot begins the name of a clone or a piece. */
static bool is_named(const char *symbol, const char *name)
{
	char *rest = (char *)symbol;
	size_t length = strlen(name);

	if (strncmp(symbol, "_Z", 2) != 0)
		return strcmp(symbol, name) == 0;
	return strtoul(symbol + 2 + (symbol[2] == 'L'), &rest, 10) == length &&
	       strncmp(rest, name, length) == 0;
}

void nccl_examine_state(const struct binary *binary, struct nccl_build *build)
{
	struct landmarks *landmarks = &build->base.landmarks;
	uint64_t shift = binary_code_shift(binary);
	symbol_list symbols = { 0 };

	binary_list_symbols(binary, "", &symbols);
	vector_for_each(&symbols, symbol) {
		if (!strstr(symbol->name, "nccl") && !strstr(symbol->name, "Nccl") &&
		    !strstr(symbol->name, "bootstrap") && !strstr(symbol->name, "profiler"))
			continue;
		if (is_named(symbol->name, "ncclComms"))
			build->globals.comms = symbol->address - shift;
		else if (is_named(symbol->name, "nNcclComms"))
			build->globals.comm_count = symbol->address - shift;
		else if (is_named(symbol->name, "ncclLastError"))
			build->globals.last_warning = symbol->address - shift;
		else if (is_named(symbol->name, "ncclProfilerEventMask"))
			build->globals.plugin_events = symbol->address - shift;
		else if (is_named(symbol->name, "profilerPluginStatus"))
			build->globals.plugin_status = symbol->address - shift;
		else if (is_named(symbol->name, "ncclProxyService"))
			landmarks_add(landmarks, binary, symbol, "", SERVICE);
		for (size_t i = 0; i < ARRAY_SIZE(waiting_functions); i++)
			if (is_named(symbol->name, waiting_functions[i]))
				landmarks_add(landmarks, binary, symbol, waiting_functions[i],
					      CALL);
	}
	free(symbols.items);
}

struct comm {
	uint64_t address, shared, proxy;
	struct trace_state state;
	uint64_t activity;
	bool is_alone;	  /* no other draws on its proxy or its count of ops */
	bool numbers_ops; /* a collective's ops have its `seq` */
	bool is_initializing;
};

struct reader {
	struct reading *reading;
	const struct nccl_build *build;
	const struct nccl_layout *at;
	const struct memory *memory;
	VECTOR(struct comm) comms;
	size_t queue_reads;
};

static uint32_t member(const struct reader *reader, uint64_t base, uint32_t offset)
{
	return nccl_member(reader->memory, base, offset, sizeof(uint32_t));
}

static uint64_t word(const struct reader *reader, uint64_t base, uint32_t offset)
{
	return nccl_word(reader->memory, base, offset);
}

static int64_t if_below(uint64_t value, uint64_t limit)
{
	return value < limit ? (int64_t)value : UNKNOWN;
}

static void count_by_op(const struct reader *reader, struct comm *comm)
{
	uint64_t counts[NCCL_COLLECTIVES], total = 0;

	if (!memory_read(reader->memory, comm->address + reader->at->comm_launched, counts,
			 sizeof(counts)))
		return;
	for (size_t func = 0; func < NCCL_COLLECTIVES; func++) {
		if (counts[func] > INT64_MAX / NCCL_COLLECTIVES)
			return;
		total += counts[func];
	}
	comm->state.launched = total;
	for (size_t func = 0; func < NCCL_COLLECTIVES; func++) {
		const char *op = nccl_function(reader->build, func)->op ?: "";

		for (size_t i = 0; i < COUNTED_OPS; i++)
			if (strcmp(op, counted_op_names[i]) == 0)
				comm->state.launched_by_op[i] = counts[func];
		if (total && counts[func] == total)
			state_set_word(comm->state.op, op);
	}
}

/*
 * Before 2.26 only the count of uploaded collectives serves. A graph's replay moves it only on the
 * ranks that have proxy ops, and up to 2.23 it is one for all that share resources.
 */
static void count_launched(const struct reader *reader, struct comm *comm)
{
	const struct nccl_layout *at = reader->at;
	uint64_t uploaded = word(reader, comm->shared, at->shared_coll_base);
	bool has_graphs = member(reader, comm->address, at->comm_captures);

	if (at->comm_launched != NCCL_ABSENT)
		count_by_op(reader, comm);
	else if (!has_graphs && at->comm_uploaded != NCCL_ABSENT)
		comm->state.launched =
			if_below(word(reader, comm->address, at->comm_uploaded), INT64_MAX);
	else if (!has_graphs && comm->is_alone &&
		 member(reader, comm->address, at->comm_shares) != 1)
		comm->state.launched = if_below(uploaded, INT64_MAX);
	comm->numbers_ops = comm->is_alone && comm->state.launched != UNKNOWN &&
			    (uint64_t)comm->state.launched == uploaded;
	comm->activity =
		hash_more(comm->state.launched, word(reader, comm->address, at->comm_activity));
}

static void find_condition(const struct reader *reader, struct comm *comm)
{
	const struct nccl_layout *at = reader->at;
	uint32_t init = member(reader, comm->address, at->comm_init_result);
	uint32_t results[] = { member(reader, comm->address, at->comm_result),
			       member(reader, comm->proxy, at->proxy_result) };
	uint64_t abort_flag = word(reader, comm->address, at->comm_abort_flag);
	const char *phase = init == NCCL_ABSENT ? NULL : init ? PHASE_INIT : PHASE_READY;

	comm->is_initializing = init == NCCL_ABSENT ? !comm->proxy : init;
	if (memory_half_word(reader->memory, abort_flag))
		phase = PHASE_ABORTED;
	else if (nccl_member(reader->memory, comm->address, at->comm_finalizing, 1) == 1)
		phase = PHASE_FINALIZING;
	state_set_word(comm->state.phase, phase);
	for (size_t i = 0; i < ARRAY_SIZE(results); i++)
		if (!*comm->state.error && results[i] < ARRAY_SIZE(error_names))
			state_set_word(comm->state.error, error_names[results[i]]);
}

static struct comm read_comm(const struct reader *reader, uint64_t address)
{
	const struct nccl_layout *at = reader->at;
	struct comm comm = { address, word(reader, address, at->comm_shared),
			     word(reader, address, at->comm_proxy),
			     .state = state_new(SUBJECT_COMM) };
	struct trace_state *state = &comm.state;

	state->comm = word(reader, address, at->comm_hash);
	state->has_comm = state->comm;
	state->rank = if_below(member(reader, address, at->comm_rank), INT_MAX);
	state->nranks = if_below(member(reader, address, at->comm_nranks), INT_MAX);
	state->one_host =
		state->nranks > 1 && member(reader, address, at->comm_local_ranks) == state->nranks;
	comm.is_alone = member(reader, comm.shared, at->shared_users) == 1 &&
			word(reader, comm.shared, at->shared_maker) == address;
	state->graphs = if_below(member(reader, address,
					at->comm_captures == NCCL_ABSENT ? at->comm_own_captures
									 : at->comm_captures),
				 INT_MAX)
				?: UNKNOWN;
	find_condition(reader, &comm);
	count_launched(reader, &comm);
	return comm;
}

static void announce(const struct reader *reader, const struct comm *comm)
{
	uint64_t bus = word(reader, comm->address, reader->at->comm_bus_id);
	struct trace_comm event = {
		.comm = comm->state.comm,
		.rank = comm->state.rank,
		.nranks = comm->state.nranks,
		.device = if_below(member(reader, comm->address, reader->at->comm_device), INT_MAX),
		.node = if_below(member(reader, comm->address - NCCL_NODE_BEFORE_LOCAL_RANK,
					reader->at->comm_local_rank),
				 INT_MAX),
	};

	event.has_node = event.node >= 0 && event.node < event.nranks;
	nccl_format_bus_id(event.bus_id, sizeof(event.bus_id), bus);
	text_clean(memory_string(reader->memory, word(reader, comm->address, reader->at->comm_name),
				 event.name, sizeof(event.name)));
	source_deliver_comm(&reader->reading->source, event);
}

/* NULL for a collective that is not known. Up to 2.19 only its pattern tells. */
static const char *collective_of(const struct reader *reader, uint32_t func, uint32_t pattern)
{
	const struct nccl_function *function = nccl_function(reader->build, func);

	switch (nccl_constant_of(reader->build, pattern, NCCL_PATTERN_RING, NCCL_PATTERN_TREE)) {
	case NCCL_PATTERN_RING_TWICE:
	case NCCL_PATTERN_TREE:
		return "allreduce";
	case NCCL_PATTERN_FROM_ROOT:
		return "broadcast";
	case NCCL_PATTERN_TO_ROOT:
		return "reduce";
	default:
		return function->kind == NCCL_KIND_COLLECTIVE ? function->op : NULL;
	}
}

/* A batch names the last collective if it has its number, even once it is over. */
static void note_if_last(const struct reader *reader, struct comm *comm, uint64_t batch)
{
	const struct nccl_layout *at = reader->at;

	if (!*comm->state.op && comm->numbers_ops && comm->state.launched > 1 &&
	    word(reader, batch, at->args_number) == 2 * (uint64_t)(comm->state.launched - 1))
		state_set_word(
			comm->state.op,
			collective_of(reader, nccl_member(reader->memory, batch, at->batch_func, 1),
				      nccl_member(reader->memory, batch, at->batch_pattern, 1)));
}

static int64_t count_queue(struct reader *reader, struct comm *comm, uint64_t batch)
{
	int64_t count = 0;

	for (uint64_t next; batch; batch = next) {
		if (++count > MOST_QUEUED || ++reader->queue_reads > MOST_QUEUE_READS)
			return UNKNOWN;
		next = word(reader, batch, reader->at->args_waiter);
		if (!next && comm)
			note_if_last(reader, comm, batch);
	}
	return count;
}

/* Of those that share a proxy, the only one in which the op's two ends have the ranks it names. */
static struct comm *owner_of(const struct reader *reader, struct comm *first,
			     const struct nccl_active_op *op, const struct nccl_link *link)
{
	struct comm *found = NULL;

	if (first->is_alone)
		return first;
	vector_for_each(&reader->comms, comm) {
		uint64_t top_ranks = word(reader, comm->address, reader->at->comm_top_ranks);

		if (comm->proxy != first->proxy || comm->state.rank != op->rank ||
		    op->peer >= comm->state.nranks ||
		    member(reader, top_ranks, op->peer * sizeof(op->peer)) != link->peer)
			continue;
		if (found)
			return NULL;
		found = comm;
	}
	return found;
}

static void place_op(struct trace_state *state, const struct comm *comm,
		     const struct nccl_active_op *op, const struct nccl_link *link)
{
	state_join(state, &comm->state);
	state->peer = if_below(comm->is_alone ? link->peer : op->peer, state->nranks);
	/* With PXN, a proxy sends for the other ranks of its host too. */
	if (comm->is_alone && link->rank < state->nranks)
		state->rank = link->rank;
	if (comm->numbers_ops && op->number % 2 == 0 && (*state->op || op->func == NCCL_ABSENT))
		state->seq = op->number / 2;
}

static void add_op(struct reader *reader, struct comm *first, const struct nccl_active_op *op)
{
	struct nccl_link link = nccl_link_of(reader->at, reader->memory, op);
	struct reading_item item = { .state = state_new(SUBJECT_OP) };
	struct trace_state *state = &item.state;
	uint64_t slice = MAX(op->slice_steps, 1);

	if (link.kind == NCCL_LINK_PROFILER || op->done >= op->steps)
		return;

	struct comm *comm = owner_of(reader, first, op, &link);

	state_set_word(state->direction, link.sends ? "send" : "recv");
	state_set_word(state->op, op->number % 2 ? (link.sends ? "send" : "recv")
						 : collective_of(reader, op->func, op->pattern));
	/* What does not reduce has been turned into bytes by now. */
	if (strstr(state->op, "reduce"))
		state_set_word(state->dtype, nccl_dtype_name(reader->build, op->dtype));
	state_set_word(state->waits_for, nccl_waits_for(reader->at, reader->memory, op, &link));
	state->channel = if_below(op->channel, INT_MAX);
	state->step = (op->done + slice - 1) / slice;
	state->steps = (op->steps + slice - 1) / slice;
	state->queued = count_queue(reader, comm, op->waiter);
	if (comm)
		place_op(state, comm, op, &link);
	if (comm && !*comm->state.op && state->seq != UNKNOWN &&
	    state->seq == comm->state.launched - 1)
		state_set_word(comm->state.op, state->op);

	const uint64_t counters[] = { op->number,      op->base,
				      op->posted,      link.sends ? 0 : op->received,
				      op->transmitted, op->done };

	item.identity = op->connection;
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
		item.counter = hash_more(item.counter, counters[i]) | 1;
	vector_push(&reader->reading->items, item);
}

static bool is_first_with_proxy(const struct reader *reader, const struct comm *comm)
{
	for (const struct comm *other = reader->comms.items; other < comm; other++)
		if (other->proxy == comm->proxy)
			return false;
	return comm->proxy;
}

static void add_ops(struct reader *reader, struct comm *comm)
{
	uint64_t spare = word(reader, comm->proxy, reader->at->proxy_spare);
	nccl_active_list ops = { 0 };
	bool whole = false;

	for (int attempt = 0; !whole && attempt < 3; attempt++) {
		ops.count = 0;
		whole = nccl_list_active(reader->at, reader->memory, comm->proxy, &ops);
	}
	reader->reading->complete &= whole;
	vector_for_each(&ops, op)
		if (reader->reading->items.count < READING_MOST_ITEMS)
			add_op(reader, comm, op);
	for (size_t i = 0; spare && !*comm->state.op && i < MOST_SPARE; i++) {
		note_if_last(reader, comm, spare);
		spare = word(reader, spare, reader->at->batch_next);
	}
	free(ops.items);
}

/* A communicator that is being made is in no list yet, but its thread has it in hand. */
static void list_held(const struct reader *reader, const struct visit *visit, address_list *held)
{
	for (size_t i = 0; i < visit->outermost->held_count; i++)
		if (nccl_is_comm(reader->at, reader->memory, visit->thread->held[i]))
			nccl_add_comm(held, visit->thread->held[i]);
}

static void add_call(struct reader *reader, const struct visit *visit, address_list *all)
{
	struct reading *reading = reader->reading;
	struct reading_item *item =
		reading_add_call(reading, visit, reading_landmark(reading, visit->outermost)->name);
	size_t initializing = 0;
	address_list held = { 0 };

	/* No job makes these calls in a tight loop, so one that stays at a place has not moved. */
	for (const struct sighting *at = visit->thread->sightings; at <= visit->outermost; at++)
		item->counter = hash_more(item->counter,
					  at == visit->thread->sightings ? at->landmark : at->pc) |
				1;
	if (reader->at->comm_shared != NCCL_ABSENT)
		list_held(reader, visit, &held);
	/* A split holds the parent as well as the child. */
	vector_for_each(&held, address) {
		struct comm comm = read_comm(reader, *address);

		if (comm.is_initializing || held.count == 1)
			state_join(&item->state, &comm.state);
		initializing += comm.is_initializing;
		nccl_add_comm(all, *address);
	}
	if (initializing > 1) {
		item->state.has_comm = false;
		item->state.rank = item->state.nranks = UNKNOWN;
	}
	free(held.items);
}

static void add_calls(struct reader *reader, const visit_list *visits, address_list *comms)
{
	vector_for_each(visits, visit)
		if (reading_landmark(reader->reading, visit->outermost)->kind == CALL)
			add_call(reader, visit, comms);
}

static void add_comms(struct reader *reader, const address_list *addresses)
{
	size_t known = reader->comms.count;

	for (size_t i = known; i < addresses->count; i++)
		vector_push(&reader->comms, read_comm(reader, addresses->items[i]));
	for (size_t i = known; i < reader->comms.count; i++)
		if (is_first_with_proxy(reader, &reader->comms.items[i]))
			add_ops(reader, &reader->comms.items[i]);
}

static void read_file(struct reading *reading)
{
	const struct nccl_build *build = (const struct nccl_build *)reading->files->build;
	struct reader reader = { reading, build, &build->abi.layout, &reading->memory,
				 .queue_reads = 0 };
	size_t before = reading->items.count;
	address_list addresses = { 0 };
	visit_list visits = { 0 };
	enum coverage coverage = reading_list_visits(reading, false, &visits);

	if (!visits.count)
		coverage = reading_list_visits(reading, true, &visits);
	if (reader.at->comm_shared == NCCL_ABSENT ||
	    !nccl_take_census(reading, visits.count, coverage, &addresses))
		reading->complete = false;
	add_comms(&reader, &addresses);
	/* Ops say what a rank is doing, and then its proxy thread need not be paused. */
	if (reading->items.count == before) {
		visits.count = 0;
		reading_list_visits(reading, true, &visits);
	}
	add_calls(&reader, &visits, &addresses);
	add_comms(&reader, &addresses);
	vector_for_each(&reader.comms, comm) {
		vector_push(&reading->items, { comm->state, .identity = comm->address,
					       .counter = comm->activity | 1 });
		if (comm->state.has_comm)
			announce(&reader, comm);
	}
	if (build->globals.last_warning)
		reading_take_warning(reading,
				     reading->files->code_base + build->globals.last_warning);
	free(reader.comms.items);
	free(addresses.items);
	free(visits.items);
}

/* A process can hold two copies of NCCL, each with communicators of its own. */
void nccl_read_state(struct reading *reading)
{
	const struct reading_file *files = reading->files;
	size_t count = reading->file_count, first_set = reading->first_set;

	reading->file_count = 1;
	for (size_t i = 0; i < count; i++) {
		reading->files = &files[i];
		reading->first_set = first_set + i;
		read_file(reading);
	}
	reading->files = files;
	reading->file_count = count;
	reading->first_set = first_set;
}
