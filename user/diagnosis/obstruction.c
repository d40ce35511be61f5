#include "diagnosis/obstruction.h"

#include <inttypes.h>

static bool sends(const struct block *op)
{
	return strcmp(op->state->direction, "send") == 0;
}

static bool waits_for(const struct block *op, const char *what)
{
	return strcmp(op->state->waits_for, what) == 0;
}

const struct block *counterpart_of(const struct scene *scene, const struct block *op)
{
	const struct seat *peer = comm_seat(op->seat->comm, op->peer);

	if (!peer)
		return NULL;
	vector_for_each(&scene_actor(scene, peer)->blocks, other)
		if (block_is_proxy_op(other) && other->seat == peer &&
		    other->peer == op->seat->rank && other->kind == op->kind &&
		    other->position == op->position && sends(other) != sends(op) &&
		    other->state->channel == op->state->channel)
			return other;
	return NULL;
}

static bool are_neighbours(const struct seat *a, const struct seat *b)
{
	return a->device != b->device && strcmp(a->latest->who->host, b->latest->who->host) == 0;
}

bool add_hidden_neighbours(const struct scene *scene, struct wait *wait, const struct seat *seat)
{
	size_t before = wait->targets.count;

	vector_for_each(&seat->comm->seats, other)
		if (are_neighbours(*other, seat))
			vector_push(&wait->targets, scene_actor(scene, *other));
	return wait->targets.count > before;
}

static bool is_beside(const struct block *other, const struct block *op)
{
	return block_is_proxy_op(other) && other->seat && other->seat->comm == op->seat->comm &&
	       other->state->channel == op->state->channel && other->position == op->position;
}

/* Counts the other peers from which the op's host lacks data on its channel. */
static size_t count_starved(const struct scene *scene, const struct block *op)
{
	size_t count = 0;

	vector_for_each(&op->seat->comm->seats, seat) {
		if (*seat != op->seat && !are_neighbours(*seat, op->seat))
			continue;
		vector_for_each(&scene_actor(scene, *seat)->blocks, other)
			count += is_beside(other, op) && !sends(other) && other->peer != op->peer &&
				 waits_for(other, WAITS_FOR_PEER);
	}
	return count;
}

/* A kernel that cannot send stops receiving, too. */
static bool is_backed_up(const struct actor *actor, const struct block *op)
{
	vector_for_each(&actor->blocks, other)
		if (block_is_proxy_op(other) && other->seat == op->seat && sends(other) &&
		    other->state->channel == op->state->channel && !waits_for(other, WAITS_FOR_GPU))
			return true;
	return false;
}

/* In a tree, a rank lacks its parent's data anyway. If it lacks more, it waits for a child. */
static bool is_held_by_gpu(const struct scene *scene, const struct block *op)
{
	return !sends(op) && waits_for(op, WAITS_FOR_GPU) && !is_backed_up(op->actor, op) &&
	       count_starved(scene, op) <= 1;
}

static bool is_fed_by_another(const struct block *op)
{
	vector_for_each(&op->actor->blocks, other)
		if (is_beside(other, op) && !sends(other) && other->peer != op->peer)
			return true;
	return false;
}

/* A broadcast's root or a tree's leaf. A tree's root looks the same, unless its child is seen. */
static bool is_dry_source(const struct scene *scene, const struct block *op)
{
	return sends(op) && waits_for(op, WAITS_FOR_GPU) && !op->state->step &&
	       comm_seat(op->seat->comm, op->peer) && actor_was_read_whole(op->actor, op->lib) &&
	       !is_fed_by_another(op) && !count_starved(scene, op);
}

/* What one end has sent, or is ready to, does not reach the other. */
static bool is_held_by_link(const struct scene *scene, const struct block *op)
{
	const struct seat *peer = comm_seat(op->seat->comm, op->peer);
	const struct block *sender = sends(op) ? NULL : counterpart_of(scene, op);

	if (!peer || sends(op) || !waits_for(op, WAITS_FOR_PEER) ||
	    !actor_was_read_whole(scene_actor(scene, peer), op->lib))
		return false;
	return !sender || sender->state->step > op->state->step ||
	       !waits_for(sender, WAITS_FOR_GPU);
}

static bool is_part_of(const struct block *op, const struct wait *wait)
{
	return block_is_proxy_op(op) && op->seat && op->seat->comm == wait->comm &&
	       op->kind == wait->block->kind &&
	       (op->position == UNKNOWN || wait->seq == UNKNOWN || op->position == wait->seq);
}

enum { MOST_CHANNELS = 64 };

struct traffic {
	int surplus[MOST_CHANNELS]; /* of sends over receives */
	bool has_sent;
};

static void add_traffic(struct traffic *traffic, const struct actor *actor, const struct wait *wait)
{
	vector_for_each(&actor->blocks, op)
		if (is_part_of(op, wait)) {
			traffic->surplus[(uint64_t)op->state->channel % MOST_CHANNELS] +=
				sends(op) ? 1 : -1;
			traffic->has_sent |= sends(op) && op->state->step > 0;
		}
}

/* An op that has finished is gone, and leaves the one in the other direction over. */
static bool shows_a_kernel(const struct traffic *traffic)
{
	for (size_t channel = 0; channel < MOST_CHANNELS; channel++)
		if (traffic->surplus[channel])
			return true;
	return traffic->has_sent;
}

bool host_has_begun(const struct scene *scene, const struct wait *wait, const struct actor *actor)
{
	const struct seat *seat = actor_seat(actor, wait->comm);
	struct traffic traffic = { 0 };

	vector_for_each(&wait->comm->seats, other)
		if (seat && wait->block && (*other == seat || are_neighbours(*other, seat)))
			add_traffic(&traffic, scene_actor(scene, *other), wait);
	return shows_a_kernel(&traffic);
}

/* Makes targets of the ops that are so held, and returns the one that has got least far. */
static const struct block *find_ops(const struct scene *scene, struct wait *wait,
				    bool (*is_held)(const struct scene *, const struct block *))
{
	const struct block *first = NULL;

	vector_for_each(&wait->waiters, waiter)
		vector_for_each(&(*waiter)->blocks, op) {
			if (!is_part_of(op, wait) || !is_held(scene, op))
				continue;
			vector_push(&wait->targets, *waiter);
			if (is_held == is_held_by_link)
				vector_push(&wait->targets,
					    scene_actor(scene, comm_seat(wait->comm, op->peer)));
			if (!first || op->state->step < first->state->step)
				first = op;
		}
	return first;
}

/* Its GPU can be in any communicator with them, since that would show no proxy op. */
static bool add_host(const struct scene *scene, struct wait *wait, const struct actor *actor)
{
	vector_for_each(&scene->actors, other)
		if (actors_are_neighbours(*other, actor))
			vector_push(&wait->targets, *other);
	return actor->shares_its_host;
}

/* The targets are the ranks whose ops wait for their GPUs, of which `op` is one. */
static void blame_gpus(const struct scene *scene, struct wait *wait, const struct block *op)
{
	struct findings *findings = scene->findings;
	struct table seen = TABLE_OF(void *);
	bool has_neighbours = false;

	for (size_t i = 0, count = wait->targets.count; i < count; i++) {
		const struct seat *seat = actor_seat(wait->targets.items[i], wait->comm);

		if (table_get(&seen, &seat))
			continue;
		table_put(&seen, &seat, (void *)seat);
		has_neighbours |= add_host(scene, wait, wait->targets.items[i]);
	}
	wait->block = op;
	wait->may_hide_ranks = has_neighbours || op->seat->device > 0;
	wait->obstruction = phrase(
		findings,
		sends(op) ? "on channel %" PRId64 ", %s gets nothing to send from its GPU%s%s"
			  : "on channel %" PRId64
			    ", data has reached %s, whose GPU does not take it%s%s",
		op->state->channel, phrase_seat(findings, op->seat),
		has_neighbours ? ", or waits for another GPU of its host" : "",
		seen.count > 1 ? ", and it is not the only one" : "");
	table_clear(&seen, NULL);
}

/* The targets are the two ends of each starved link. Keeps those that are an end of all. */
static void keep_common_ends(struct wait *wait)
{
	actor_list *ends = &wait->targets;
	struct actor *common[2];
	size_t count = 0;

	for (size_t end = 0; end < 2; end++) {
		bool is_in_all = true;

		for (size_t i = 0; i < ends->count; i += 2)
			is_in_all &= ends->items[i] == ends->items[end] ||
				     ends->items[i + 1] == ends->items[end];
		if (is_in_all)
			common[count++] = ends->items[end];
	}
	for (size_t i = 0; i < count; i++)
		ends->items[i] = common[i];
	ends->count = count ?: ends->count;
}

static bool has_receive_from(const struct actor *actor, const struct block *send)
{
	vector_for_each(&actor->blocks, other)
		if (block_is_proxy_op(other) && other->seat &&
		    other->seat->comm == send->seat->comm && !sends(other) &&
		    other->peer == send->seat->rank &&
		    other->state->channel == send->state->channel)
			return true;
	return false;
}

/* The peer has launched the collective too, and has no op to take what this one sends. */
static bool is_unwanted(const struct scene *scene, const struct block *op)
{
	const struct seat *peer = comm_seat(op->seat->comm, op->peer);
	const struct trace_state *state = peer ? seat_state(peer) : NULL;
	const struct actor *receiver = state ? scene_actor(scene, peer) : NULL;
	const struct trace_state *own = seat_state(op->seat);
	int64_t latest = op->position != UNKNOWN ? op->position : own ? own->launched - 1 : UNKNOWN;

	return receiver && sends(op) && !waits_for(op, WAITS_FOR_GPU) && latest >= 0 &&
	       state->launched > latest && state->graphs == UNKNOWN &&
	       op->stalled_ns >= scene->stuck_after_ns && !receiver->stopped &&
	       !receiver->has_failed && !op->actor->has_failed &&
	       actor_was_read_whole(receiver, op->lib) && !has_receive_from(receiver, op);
}

bool find_unwanted_data(const struct scene *scene, struct wait *wait)
{
	struct findings *findings = scene->findings;
	const struct block *first = NULL;

	vector_for_each(&wait->waiters, waiter)
		vector_for_each(&(*waiter)->blocks, op)
			if (block_is_proxy_op(op) && op->kind == IN_COLLECTIVE && op->seat &&
			    op->seat->comm == wait->comm && is_unwanted(scene, op)) {
				vector_push(&wait->targets, *waiter);
				vector_push(&wait->targets,
					    scene_actor(scene, comm_seat(wait->comm, op->peer)));
				first = first ?: op;
			}
	if (!first)
		return false;
	keep_common_ends(wait);
	wait->kind = FOR_DATA;
	wait->block = first;
	wait->obstacle = UNWANTED_DATA;
	wait->obstruction =
		phrase(findings,
		       "on channel %" PRId64 ", %s sends what %s does not expect, as after "
		       "a different root or count",
		       first->state->channel, phrase_seat(findings, first->seat),
		       phrase_seat(findings, comm_seat(wait->comm, first->peer)));
	return true;
}

static bool has_gpu_time(const struct seat *seat)
{
	vector_for_each(&seat->entries, entry)
		if (entry_is_on_gpu(entry))
			return true;
	return false;
}

/* With GPU time, a kernel that has not begun shows, if it has on other ranks. */
static bool find_unbegun_kernels(const struct scene *scene, struct wait *wait)
{
	const struct seat *first = NULL;
	bool has_begun = false;

	for (size_t i = 0; wait->seq != UNKNOWN && i < wait->comm->seats.count; i++) {
		const struct seat *seat = wait->comm->seats.items[i];
		const struct entry *entry = seat->is_aligned ? seat_entry(seat, wait->seq) : NULL;

		if (entry && entry_is_on_gpu(entry)) {
			has_begun = true;
		} else if (entry && entry->unfinished && has_gpu_time(seat)) {
			vector_push(&wait->targets, scene_actor(scene, seat));
			first = first ?: seat;
		}
	}
	if (!has_begun || !first) {
		wait->targets.count = 0;
		return false;
	}
	wait->has_begun = true;
	wait->obstacle = FULL_GPU;
	wait->obstruction = phrase(scene->findings, "the GPU of %s has not begun its kernel%s",
				   phrase_seat(scene->findings, first),
				   wait->targets.count > 1 ? ", and it is not the only one" : "");
	return true;
}

static bool has_failed_waiter(const struct wait *wait)
{
	vector_for_each(&wait->waiters, waiter)
		if ((*waiter)->has_failed)
			return true;
	return false;
}

void find_obstruction(const struct scene *scene, struct wait *wait)
{
	struct findings *findings = scene->findings;
	struct traffic traffic = { 0 };

	/* A proxy that has failed leaves its ops as they were, or drops them. */
	if (has_failed_waiter(wait) || !wait->block ||
	    (wait->block->kind == IN_COLLECTIVE && find_unbegun_kernels(scene, wait)))
		return;

	const struct block *op = find_ops(scene, wait, is_held_by_link);

	vector_for_each(&wait->waiters, waiter)
		add_traffic(&traffic, *waiter, wait);
	wait->has_begun = shows_a_kernel(&traffic);
	if (op) {
		keep_common_ends(wait);
		wait->block = op;
		wait->obstacle = STARVED_LINK;
		wait->obstruction =
			phrase(findings, "on channel %" PRId64 ", %s gets nothing more from %s, %s",
			       op->state->channel, phrase_seat(findings, op->seat),
			       phrase_seat(findings, comm_seat(wait->comm, op->peer)),
			       counterpart_of(scene, op)
				       ? "which has sent it or is ready to"
				       : "which has finished sending, as after a lost message "
					 "or a smaller count");
		return;
	}
	op = find_ops(scene, wait, is_held_by_gpu);
	wait->has_begun |= op != NULL;
	wait->obstacle = op ? FULL_GPU : DRY_GPU;
	op = op ?: find_ops(scene, wait, is_dry_source);
	if (op)
		blame_gpus(scene, wait, op);
	else
		wait->obstacle = NO_OBSTACLE;
}
