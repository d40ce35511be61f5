#include "diagnosis/waits.h"

#include <inttypes.h>
#include <math.h>

#include "diagnosis/obstruction.h"

struct builder {
	struct scene *scene;
	wait_list waits;
	struct table by_job;
};

static struct wait *new_wait(struct builder *builder, enum wait_kind kind,
			     const struct ledger_comm *comm, const char *lib)
{
	struct wait *wait = *vector_push(&builder->waits, NEW(struct wait));

	*wait = (struct wait){ kind, comm, .lib = lib, .seq = UNKNOWN, .may_move = true };
	return wait;
}

static void add_waiter(struct wait *wait, struct actor *actor, int64_t stalled_ns, bool may_move)
{
	if (wait->may_move && !may_move)
		wait->stalled_ns = 0;
	if (wait->may_move || !may_move)
		wait->stalled_ns = MAX(wait->stalled_ns, stalled_ns);
	wait->may_move &= may_move;
	wait->until_ns =
		wait->waiters.count ? MAX(wait->until_ns, actor->until_ns) : actor->until_ns;
	vector_push(&wait->waiters, actor);
}

static void add_block(struct wait *wait, const struct block *block)
{
	if (!wait->block || (!wait->block->call && block->call))
		wait->block = block;
	wait->op = wait->op ?: block->op;
	add_waiter(wait, block->actor, block->stalled_ns, block->may_move);
}

/* How far a rank has got in a communicator. */
struct standing {
	const struct seat *seat;
	struct actor *actor;
	int64_t launched; /* or UNKNOWN */
	bool is_waiting;
};

typedef VECTOR(struct standing) standing_list;

static int64_t launched_in_memory(const struct seat *seat)
{
	const struct trace_state *state = seat_state(seat);

	return state ? state->launched : UNKNOWN;
}

/* A trace that is cut or lossy may lack the last of them. */
static int64_t launched_in_trace(const struct seat *seat)
{
	const struct ledger_trace *trace = seat->process->trace;

	if (!seat->is_aligned || !seat_is_current(seat) || seat->process != seat->latest ||
	    !trace->ended || trace->lossy)
		return UNKNOWN;
	return seat->entries.items[seat->entries.count - 1].position + 1;
}

/* Returns whether the counts, and the positions of blocks, are `seq`. */
static bool list_standings(const struct scene *scene, const struct ledger_comm *comm,
			   standing_list *standings)
{
	bool is_seq = true;

	vector_for_each(&comm->seats, seat)
		is_seq &= (*seat)->has_seq || !(*seat)->is_aligned;
	vector_for_each(&comm->seats, seat) {
		int64_t launched = is_seq ? launched_in_memory(*seat) : UNKNOWN;

		vector_push(standings,
			    { *seat, scene_actor(scene, *seat),
			      launched == UNKNOWN ? launched_in_trace(*seat) : launched, false });
	}
	return is_seq;
}

/* Returns the earliest position that one of them is in, or INT64_MAX. */
static int64_t add_blocked(struct wait *wait, standing_list *standings, bool is_seq)
{
	int64_t earliest = INT64_MAX, latest = UNKNOWN;

	vector_for_each(standings, standing)
		vector_for_each(&standing->actor->blocks, block) {
			if (block->seat != standing->seat || block->kind != IN_COLLECTIVE)
				continue;
			if (block->position != UNKNOWN && block->position < earliest &&
			    (is_seq || !block->state)) {
				earliest = block->position;
				wait->op = block->op;
			}
			if (!standing->is_waiting && is_seq)
				latest = MAX(latest, block->position);
			standing->is_waiting = true;
			add_block(wait, block);
		}
	wait->goes_on = latest > earliest;
	return earliest;
}

/* A broadcast or a reduce can end before its last rank has called it. */
static bool is_held_at(const struct standing *standing, int64_t position, const char **op)
{
	const struct entry *entry =
		standing->seat->is_aligned ? seat_entry(standing->seat, position) : NULL;
	const struct trace_state *state = seat_state(standing->seat);

	if (entry) {
		*op = *op ?: entry->op;
		return entry_synchronises(entry) &&
		       (entry->unfinished || strcmp(entry->timing, TIMING_LAUNCH) == 0);
	}
	return !state || (strcmp(state->op, "broadcast") != 0 && strcmp(state->op, "reduce") != 0);
}

/* A rank with no proxy op shows no wait, but it cannot get past what another has not launched. */
static void add_ahead(struct wait *wait, standing_list *standings, int64_t least)
{
	double until_ns = INFINITY;
	bool may_be_replaying = false; /* which would keep it busy, and show nothing */

	vector_for_each(standings, standing)
		if (standing->launched == least && !standing->actor->exited) {
			until_ns = MIN(until_ns, standing->actor->until_ns);
			may_be_replaying |=
				standing->actor->has_graphs && !standing->actor->stopped;
		}
	vector_for_each(standings, standing) {
		struct actor *actor = standing->actor;

		/* If it was seen only later, the others may have caught up by then. */
		if (standing->is_waiting || standing->launched <= least || actor->stopped ||
		    actor->until_ns - actor->quiet_ns > until_ns ||
		    !is_held_at(standing, least, &wait->op))
			continue;
		standing->is_waiting = true;
		add_waiter(wait, actor, actor->quiet_ns, may_be_replaying);
	}
}

static void list_untraced(struct wait *wait)
{
	enum { MOST_UNTRACED = 1 << 20 };
	const struct ledger_comm *comm = wait->comm;
	size_t next = 0;

	for (int rank = 0; rank < comm->nranks && wait->untraced.count < MOST_UNTRACED; rank++)
		if (next < comm->seats.count && comm->seats.items[next]->rank == rank)
			next++;
		else
			vector_push(&wait->untraced, rank);
}

static void choose_targets(const struct scene *scene, struct wait *wait,
			   const standing_list *standings, int64_t least)
{
	bool blocks_host = wait->block && wait->block->call && !block_is_proxy_op(wait->block);

	vector_for_each(standings, standing)
		if (least != UNKNOWN && standing->launched == least)
			vector_push(&wait->targets, standing->actor);
	wait->has_counts = wait->targets.count;
	if (wait->has_counts)
		return;
	/* A rank that is not in a reduce or a gather may have done its part and left. */
	wait->kind =
		blocks_host && wait->op && op_needs_everyone(wait->op) ? FOR_MISSING : FOR_SOME;
	vector_for_each(standings, standing)
		if (standing->launched == UNKNOWN && !standing->is_waiting)
			vector_push(&wait->targets, standing->actor);
	if (wait->targets.count)
		return;
	wait->kind = FOR_DATA;
	find_obstruction(scene, wait);
	vector_for_each(standings, standing)
		if (standing->actor->exited || standing->actor->stopped)
			vector_push(&wait->targets, standing->actor);
}

static void free_wait(struct wait *wait)
{
	free(wait->waiters.items);
	free(wait->targets.items);
	free(wait->untraced.items);
	free(wait);
}

static void mark_hidden_waiters(const struct scene *scene, const struct wait *wait,
				const standing_list *standings)
{
	if (wait->kind != FOR_DATA || wait->seq == UNKNOWN ||
	    wait->stalled_ns < scene->stuck_after_ns)
		return;
	vector_for_each(standings, standing)
		standing->actor->may_wait_unseen |= !standing->is_waiting &&
						    standing->launched > wait->seq &&
						    standing->actor->shares_its_host;
}

/* Those ahead may be through with theirs, so this is no finding. */
static void note_laggards(const struct scene *scene, const struct ledger_comm *comm,
			  const standing_list *standings, int64_t least, int64_t most)
{
	rank_list ranks = { 0 };

	vector_for_each(standings, standing)
		if (standing->launched == least && !standing->actor->exited &&
		    standing->actor->quiet_ns >= scene->stuck_after_ns)
			vector_push(&ranks, standing->seat->rank);
	if (ranks.count)
		findings_note(scene->findings,
			      "On %s, the count of launches is %" PRId64
			      " for %s and up to %" PRId64
			      " for others, which are not seen waiting.",
			      phrase_comm(scene->findings, scene->ledger, comm), least,
			      phrase_ranks(scene->findings, comm, &ranks), most);
	free(ranks.items);
}

static void add_collective(struct builder *builder, const struct ledger_comm *comm)
{
	struct wait *wait = new_wait(builder, FOR_MISSING, comm, comm->lib);
	standing_list standings = { 0 };
	bool is_seq = list_standings(builder->scene, comm, &standings);
	int64_t earliest = add_blocked(wait, &standings, is_seq), least = INT64_MAX, most = UNKNOWN;

	vector_for_each(&standings, standing) {
		if (standing->launched != UNKNOWN)
			least = MIN(least, standing->launched);
		most = MAX(most, standing->launched);
	}

	/* Ranks that are stuck at the same collective can have launched more or fewer behind it. */
	bool lags = earliest == INT64_MAX ? least < most : least <= earliest;

	if (lags)
		add_ahead(wait, &standings, least);
	if (is_seq && MIN(earliest, lags ? least : INT64_MAX) != INT64_MAX)
		wait->seq = lags ? least : earliest;
	if (wait->waiters.count) {
		if (!find_unwanted_data(builder->scene, wait))
			choose_targets(builder->scene, wait, &standings, lags ? least : UNKNOWN);
		list_untraced(wait);
		mark_hidden_waiters(builder->scene, wait, &standings);
	} else {
		free_wait(builder->waits.items[--builder->waits.count]);
		if (lags && comm->is_selected)
			note_laggards(builder->scene, comm, &standings, least, most);
	}
	free(standings.items);
}

static void add_transfer(struct builder *builder, const struct block *block)
{
	const struct scene *scene = builder->scene;
	const struct seat *peer = comm_seat(block->seat->comm, block->peer);
	struct wait *wait = new_wait(builder, block->is_one_of_several ? FOR_SOME : FOR_MISSING,
				     block->seat->comm, block->lib);

	add_block(wait, block);
	if (!peer) {
		list_untraced(wait);
	} else if (block_is_proxy_op(block) && counterpart_of(scene, block)) {
		wait->kind = FOR_DATA;
		find_obstruction(scene, wait);
	} else {
		vector_push(&wait->targets, scene_actor(scene, peer));
		if (block_is_proxy_op(block) && add_hidden_neighbours(scene, wait, peer))
			wait->kind = FOR_SOME;
	}
}

struct job_key {
	uint64_t job;
	const char *lib;
};

static void add_call(struct builder *builder, const struct block *block)
{
	struct job_key key = { block->actor->suspect.process->job, block->lib };
	struct wait *wait = table_get(&builder->by_job, &key);

	if (!wait)
		table_put(&builder->by_job, &key,
			  wait = new_wait(builder, FOR_ANYONE, NULL, block->lib));
	add_block(wait, block);
}

/* A launcher can have loaded the library too, but has no rank. */
static void add_bystanders(struct builder *builder)
{
	vector_for_each(&builder->scene->actors, each) {
		struct actor *actor = *each;

		vector_for_each(&actor->suspect.process->libs, lib) {
			struct wait *wait =
				table_get(&builder->by_job,
					  &(struct job_key){ actor->suspect.process->job, *lib });

			if (wait && (actor->suspect.rank != UNKNOWN ||
				     wait->block->actor->suspect.rank == UNKNOWN))
				vector_push(&wait->targets, actor);
		}
	}
}

static bool names_a_peer(const struct actor *actor)
{
	vector_for_each(&actor->blocks, block)
		if (block->kind != IN_CALL)
			return true;
	return false;
}

/* A transfer has an op on each of its channels. */
static bool is_repeat(const struct block *block)
{
	for (const struct block *other = block->actor->blocks.items; other < block; other++)
		if (other->kind == IN_TRANSFER && other->seat == block->seat &&
		    other->peer == block->peer && other->op == block->op &&
		    other->stalled_ns >= block->stalled_ns / 2)
			return true;
	return false;
}

static int compare_actors(const void *left, const void *right)
{
	const struct suspect *a = &(*(struct actor *const *)left)->suspect;
	const struct suspect *b = &(*(struct actor *const *)right)->suspect;

	return COMPARE(a->rank, b->rank) ?: COMPARE(a->process->number, b->process->number)
	       ?: COMPARE(a->device, b->device);
}

static int compare_waits(const void *left, const void *right)
{
	const struct wait *a = *(struct wait *const *)left, *b = *(struct wait *const *)right;

	return COMPARE(a->kind, b->kind) ?: COMPARE(b->waiters.count, a->waiters.count)
	       ?: COMPARE(b->comm ? b->comm->nranks : 0, a->comm ? a->comm->nranks : 0)
	       ?: compare_actors(a->waiters.items, b->waiters.items);
}

/* A search of the heap can come to one communicator long after another. */
static bool was_found_late(const struct scene *scene, const struct wait *wait)
{
	bool is_stuck_elsewhere = false;

	if (wait->kind != FOR_DATA || wait->may_move ||
	    wait->stalled_ns < scene->stuck_after_ns / 4 ||
	    wait->stalled_ns >= scene->stuck_after_ns)
		return false;
	vector_for_each(&wait->waiters, waiter) {
		if ((*waiter)->has_moved)
			return false;
		vector_for_each(&(*waiter)->waits, other)
			is_stuck_elsewhere |= (*other)->stalled_ns >= scene->stuck_after_ns;
	}
	return is_stuck_elsewhere;
}

wait_list waits_of(struct scene *scene)
{
	struct builder builder = { scene, .by_job = TABLE_OF(struct job_key) };

	vector_for_each(&scene->ledger->comms, comm)
		add_collective(&builder, *comm);
	vector_for_each(&scene->actors, actor) {
		bool is_vague = !names_a_peer(*actor);

		vector_for_each(&(*actor)->blocks, block)
			if (block->kind == IN_TRANSFER && !is_repeat(block))
				add_transfer(&builder, block);
			else if (is_vague)
				add_call(&builder, block);
	}
	add_bystanders(&builder);
	table_clear(&builder.by_job, NULL);

	vector_for_each(&builder.waits, wait) {
		vector_merge(&(*wait)->waiters, compare_actors, NULL);
		vector_merge(&(*wait)->targets, compare_actors, NULL);
	}
	vector_sort(&builder.waits, compare_waits);
	vector_for_each(&builder.waits, wait) {
		vector_for_each(&(*wait)->waiters, waiter)
			vector_push(&(*waiter)->waits, *wait);
		vector_for_each(&(*wait)->targets, target)
			vector_push(&(*target)->awaited_by, *wait);
	}
	vector_for_each(&builder.waits, wait)
		(*wait)->was_found_late = was_found_late(scene, *wait);
	return builder.waits;
}

void waits_free(wait_list *waits)
{
	vector_for_each(waits, wait)
		free_wait(*wait);
	free(waits->items);
}
