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

bool add_hidden_neighbours(const struct scene *scene, struct wait *wait, const struct seat *seat)
{
	size_t before = wait->targets.count;

	vector_for_each(&seat->comm->seats, other)
		if ((*other)->device != seat->device &&
		    strcmp((*other)->latest->who->host, seat->latest->who->host) == 0)
			vector_push(&wait->targets, scene_actor(scene, *other));
	return wait->targets.count > before;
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

static bool is_held_by_gpu(const struct scene *scene, const struct block *op)
{
	(void)scene;
	return !sends(op) && waits_for(op, WAITS_FOR_GPU) && !is_backed_up(op->actor, op);
}

/* What one end has sent, or is ready to, does not reach the other. */
static bool is_held_by_link(const struct scene *scene, const struct block *op)
{
	const struct seat *peer = comm_seat(op->seat->comm, op->peer);
	const struct block *sender = sends(op) ? NULL : counterpart_of(scene, op);

	if (!peer || sends(op) || !waits_for(op, WAITS_FOR_PEER) ||
	    !actor_is_in_view(scene_actor(scene, peer), op->lib))
		return false;
	return !sender || sender->state->step > op->state->step ||
	       !waits_for(sender, WAITS_FOR_GPU);
}

/* Makes targets of the ops that are so held, and returns the one that has got least far. */
static const struct block *find_ops(const struct scene *scene, struct wait *wait,
				    bool (*is_held)(const struct scene *, const struct block *))
{
	const struct block *first = NULL;

	vector_for_each(&wait->waiters, waiter)
		vector_for_each(&(*waiter)->blocks, op) {
			if (!block_is_proxy_op(op) || !op->seat || op->seat->comm != wait->comm ||
			    op->kind != wait->block->kind ||
			    (op->position != UNKNOWN && wait->seq != UNKNOWN &&
			     op->position != wait->seq) ||
			    !is_held(scene, op))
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

void find_obstruction(const struct scene *scene, struct wait *wait)
{
	struct findings *findings = scene->findings;
	const struct block *op = find_ops(scene, wait, is_held_by_link);

	if (op) {
		wait->block = op;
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
	if (!op)
		return;
	wait->block = op;
	wait->obstruction = phrase(
		findings, "on channel %" PRId64 ", data has reached %s, whose GPU does not take it",
		op->state->channel, phrase_seat(findings, op->seat));
	if (add_hidden_neighbours(scene, wait, op->seat))
		wait->obstruction = phrase(findings, "%s, or waits for another GPU of its host",
					   wait->obstruction);
}
