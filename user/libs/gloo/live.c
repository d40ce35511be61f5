/*
 * Each group has workers that never leave its loop, so the stacks lead to every group. Gloo's
 * threads sleep while they wait and wake for each message, which shows whether they have moved.
 */
#include "libs/gloo/live.h"

#include "libs/gloo/collectives.h"
#include "libs/gloo/groups.h"
#include "libs/gloo/objects.h"
#include "libs/gloo/options.h"
#include "libs/gloo/symbols.h"

#define GROUP "_ZN4c10d16ProcessGroupGloo"

/* Each collective's function is the landmark of its own number. */
enum { WORKER = GLOO_COLLECTIVES, SEND, RECV, CONNECT };

static const struct {
	const char *prefix, *name;
	uint16_t kind;
} others[] = {
	{ GROUP "7runLoopE", "", WORKER },
	{ GROUP "8SendWork4waitE", "gloo::send", SEND },
	{ GROUP "8RecvWork4waitE", "gloo::recv", RECV },
	{ "_ZN4gloo10rendezvous7Context15connectFullMeshE", "gloo::connectFullMesh", CONNECT },
	/* It waits for the server, or as the server for the others. A string has two forms. */
	{ "_ZN4c10d8TCPStoreC1ENSt7__cxx11", "c10d::TCPStore", CONNECT },
	{ "_ZN4c10d8TCPStoreC1ESs", "c10d::TCPStore", CONNECT },
};

void gloo_add_landmarks(struct build *build, const struct binary *binary,
			const symbol_list *symbols)
{
	const struct symbol *symbol;

	for (size_t i = 0; i < GLOO_COLLECTIVES; i++)
		if ((symbol = gloo_find(symbols, gloo_signatures[i].symbol)))
			landmarks_add(&build->landmarks, binary, symbol, gloo_signatures[i].name,
				      i);
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		if ((symbol = gloo_find(symbols, others[i].prefix)))
			landmarks_add(&build->landmarks, binary, symbol, others[i].name,
				      others[i].kind);
}

struct group {
	struct gloo_live_group live;
	struct trace_state state;
};

struct reader {
	struct reading *reading;
	VECTOR(struct group) groups;
	struct table announced;
};

static const struct gloo_build *build_of(const struct reading *reading, const struct sighting *at)
{
	return (const struct gloo_build *)reading->files[at->set - reading->first_set].build;
}

/* NULL if `address` is no group. The result holds until the next call. */
static struct group *group_at(struct reader *reader, const struct sighting *worker,
			      uint64_t address)
{
	struct reading *reading = reader->reading;
	struct group group = { .state = state_new(SUBJECT_COMM) };
	struct span span = { .known = 0 };

	vector_for_each(&reader->groups, known)
		if (known->live.address == address)
			return known;
	if (!gloo_read_group(build_of(reading, worker), &reading->memory, address, &group.live))
		return NULL;
	gloo_join_group(&reader->announced, &reading->source, &group.live.names, &span);
	state_take_comm(&group.state, &span);
	group.state.launched = group.live.launched;
	if (group.live.last)
		state_set_word(group.state.op, group.live.last->op);
	return vector_push(&reader->groups, group);
}

static struct group *group_of(struct reader *reader, const struct visit *visit)
{
	const struct sighting *worker = visit->outermost;
	struct group *group = group_at(reader, worker, worker->arguments[0]);

	for (size_t i = worker->held_count; !group && i--;)
		group = group_at(reader, worker, visit->thread->held[i]);
	return group;
}

/*
 * A collective's options lie in its caller's frame and begin with the group's context. If the
 * function no longer has their address, all that fit there must agree.
 */
static struct gloo_arguments find_arguments(const struct reader *reader, const struct visit *visit,
					    const struct sighting *call, const struct group *group)
{
	const struct reading *reading = reader->reading;
	const struct gloo_build *build = build_of(reading, call);
	struct stack_copy stack = reading_frames(reading, visit, visit->outermost);
	struct gloo_arguments none = { .tag = UNKNOWN, .bytes = UNKNOWN }, found = none;
	bool is_passed = call->argument_bytes[0] == sizeof(uint64_t);
	uint64_t context;

	for (uint64_t at = call->canonical; stack_copy_read(&stack, at, sizeof(context), &context);
	     at += sizeof(context)) {
		if ((is_passed && at != call->arguments[0]) ||
		    !gloo_has_context(&reading->memory, &group->live, context))
			continue;

		struct gloo_call_record record = gloo_read_call(
			build, &reading->memory, reading_landmark(reading, call)->kind, at);

		record.code_base = reading->files[call->set - reading->first_set].code_base;

		struct gloo_arguments fit = gloo_read_options(build, &record);

		if (fit.tag == UNKNOWN)
			continue;
		if (found.tag != UNKNOWN && (found.tag != fit.tag || found.bytes != fit.bytes))
			return none;
		found = fit;
	}
	return found;
}

static void take_collective(const struct reader *reader, const struct visit *visit,
			    const struct sighting *call, struct group *group,
			    struct trace_state *state)
{
	struct gloo_arguments arguments = find_arguments(reader, visit, call, group);

	state_join(state, &group->state);
	state->seq = arguments.tag;
	state->bytes = arguments.bytes;
	state_set_word(state->dtype, arguments.dtype);
	if (state->seq != UNKNOWN && state->seq == group->state.launched - 1)
		state_set_word(group->state.op, state->op);
}

static void take_transfer(const struct reader *reader, const struct visit *visit,
			  const struct sighting *call, struct trace_state *state)
{
	struct gloo_transfer transfer;

	for (size_t i = 0; i < call->held_count; i++)
		vector_for_each(&reader->groups, group) {
			if (!gloo_read_transfer(&reader->reading->memory, &group->live,
						visit->thread->held[i], &transfer))
				continue;
			state_join(state, &group->state);
			state->peer = transfer.peer;
			state->tag = transfer.tag;
			state->bytes = transfer.bytes;
			return;
		}
}

static bool is_worker(const struct reading *reading, const struct sighting *sighting)
{
	return reading_landmark(reading, sighting)->kind == WORKER;
}

static void add_call(struct reader *reader, const struct visit *visit)
{
	struct reading *reading = reader->reading;
	const struct sighting *call = NULL;

	for (const struct sighting *at = visit->thread->sightings; at <= visit->outermost; at++)
		if (reading_landmark(reading, at) && !is_worker(reading, at))
			call = at;
	if (!call)
		return;

	const struct landmark *landmark = reading_landmark(reading, call);
	struct group *group = is_worker(reading, visit->outermost) ? group_of(reader, visit) : NULL;
	struct reading_item *item = reading_add_call(reading, visit, landmark->name);

	/* Connecting polls a store, and is done once for each group. */
	item->counter = landmark->kind == CONNECT ? reader->groups.count + 1 : item->rest;
	if (landmark->kind == SEND || landmark->kind == RECV) {
		state_set_word(item->state.op, landmark->kind == SEND ? "send" : "recv");
		take_transfer(reader, visit, call, &item->state);
	} else if (landmark->kind < GLOO_COLLECTIVES) {
		state_set_word(item->state.op, gloo_signatures[landmark->kind].op);
		if (group)
			take_collective(reader, visit, call, group, &item->state);
	}
}

void gloo_read_state(struct reading *reading)
{
	struct reader reader = { reading, .announced = TABLE_OF(uint64_t) };
	visit_list visits = { 0 };

	/* A thread that is running is not waiting for a peer, so none need be paused. */
	reading->complete &= reading_list_visits(reading, false, &visits) >= SAW_ALL_RESTING;
	vector_for_each(&visits, visit)
		if (is_worker(reading, visit->outermost) && !group_of(&reader, visit))
			reading->complete = false;
	vector_for_each(&visits, visit)
		add_call(&reader, visit);
	vector_for_each(&reader.groups, group)
		vector_push(&reading->items, { group->state, .identity = group->live.address,
					       .counter = group->live.activity });
	table_clear(&reader.announced, NULL);
	free(reader.groups.items);
	free(visits.items);
}
