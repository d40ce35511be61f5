#include "diagnosis/hang_wording.h"

#include <inttypes.h>

#include "formats/units.h"
#include "util/text.h"

enum { MOST_DESCRIBED = 4, MOST_LINKS_SHOWN = 16 };

static suspect_list suspects_of(const actor_list *actors, const struct ledger_comm *comm)
{
	suspect_list suspects = { 0 };

	vector_for_each(actors, actor) {
		const struct seat *seat = comm ? actor_seat(*actor, comm) : NULL;

		vector_push(&suspects, (*actor)->suspect);
		if (seat)
			suspects.items[suspects.count - 1].rank = seat->rank;
	}
	return suspects;
}

static const char *phrase_members(struct scene *scene, const actor_list *actors,
				  const struct ledger_comm *comm)
{
	suspect_list suspects = suspects_of(actors, comm);
	const char *text = phrase_names(scene->findings, &suspects);

	free(suspects.items);
	return text;
}

const char *phrase_actors(struct scene *scene, const actor_list *actors)
{
	return phrase_members(scene, actors, NULL);
}

static const char *phrase_actor(struct scene *scene, struct actor *actor,
				const struct ledger_comm *comm)
{
	return phrase_members(scene, &(actor_list){ &actor, 1, 1 }, comm);
}

static const char *phrase_call(struct scene *scene, const struct block *block)
{
	if (!block->is_start_up)
		return block->call ?: "a call";
	return phrase(scene->findings, "initialisation%s%s%s", block->call ? " (" : "",
		      block->call ?: "", block->call ? ")" : "");
}

static const char *phrase_place(struct scene *scene, const struct wait *wait)
{
	struct findings *findings = scene->findings;
	const struct block *block = wait->block;

	if (!wait->comm)
		return phrase_call(scene, block);

	const char *comm = phrase_comm(findings, scene->ledger, wait->comm);

	if (block && block->kind == IN_TRANSFER) {
		int peer = block->peer;
		bool sends = block->op && strcmp(block->op, "send") == 0;

		return phrase(findings, "a %s %s in %s", sends ? "send to" : "receive from",
			      phrase_ranks(findings, wait->comm, &(rank_list){ &peer, 1, 1 }),
			      comm);
	}
	if (wait->seq == UNKNOWN)
		return phrase(findings, "%s on %s", wait->op ?: "a collective", comm);
	return phrase(findings, "%s (seq %" PRId64 "%s) on %s", wait->op ?: "a collective",
		      wait->seq, wait->goes_on ? " or later" : "", comm);
}

static const char *has(size_t count)
{
	return count == 1 ? "has" : "have";
}

const char *phrase_wait(struct scene *scene, const struct wait *wait)
{
	return phrase(scene->findings, "%s %s waited for %s in %s",
		      phrase_members(scene, &wait->waiters, wait->comm), has(wait->waiters.count),
		      units_time(wait->stalled_ns).text, phrase_place(scene, wait));
}

static bool all_have_seats(const actor_list *actors, const struct ledger_comm *comm)
{
	vector_for_each(actors, actor)
		if (!comm || !actor_seat(*actor, comm))
			return false;
	return true;
}

/* Its ranks are the communicator's if they can be, and otherwise the world's. */
static struct finding *open_finding(struct scene *scene, enum finding_kind kind,
				    const struct wait *wait, const actor_list *culprits)
{
	const struct ledger_comm *comm = all_have_seats(culprits, wait->comm) ? wait->comm : NULL;
	struct finding *finding = finding_new(scene->findings, kind, comm);

	finding->lib = wait->lib;
	finding->op = wait->op;
	finding->seq = comm ? wait->seq : UNKNOWN;
	finding->stalled_ns = wait->stalled_ns;
	finding->cost_ns = (double)wait->stalled_ns * wait->waiters.count;
	finding->suspects = suspects_of(culprits, comm);
	vector_for_each(&finding->suspects, suspect)
		if (suspect->rank != UNKNOWN)
			vector_push(&finding->ranks, suspect->rank);
	return finding;
}

static const char *phrase_condition(struct scene *scene, const struct actor *actor)
{
	struct quantity time = units_time(actor->quiet_ns);

	if (actor->stopped)
		return "is stopped, by a signal or a debugger";
	if (actor->blocks.count)
		return phrase(scene->findings, "is itself stuck in %s",
			      phrase_call(scene, actor->blocks.items));
	if (actor->exited)
		return phrase(scene->findings, "made no call in the %s before it exited",
			      time.text);
	return phrase(scene->findings, "has made no call for %s, and is not seen in one",
		      time.text);
}

static void describe(struct scene *scene, struct finding *finding, struct actor *actor,
		     const struct ledger_comm *comm)
{
	const char *name = phrase_actor(scene, actor, comm);
	const struct seat *seat = comm ? actor_seat(actor, comm) : NULL;
	const struct trace_state *state = seat ? seat_state(seat) : NULL;

	if (finding->kind == FOUND_HANG && finding->suspects.count &&
	    (!actor->waits.count || actor->waits.items[0]->kind == FOR_ANYONE))
		finding_explain(finding, "%s %s.", name, phrase_condition(scene, actor));
	if (state && *state->error)
		finding_explain(finding, "%s's communicator has the error %s.", name, state->error);
	if (actor->suspect.process->last_warning)
		finding_explain(finding, "%s's last warning: %s", name,
				actor->suspect.process->last_warning);
}

static void describe_all(struct scene *scene, struct finding *finding, const actor_list *actors)
{
	for (size_t i = 0; i < MIN(actors->count, MOST_DESCRIBED); i++)
		describe(scene, finding, actors->items[i], finding->comm);
}

static void mention_untraced(struct scene *scene, struct finding *finding, const struct wait *wait)
{
	rank_list untraced = wait->untraced;

	if (untraced.count)
		finding_explain(finding, "Nothing is known of %s, which %s not traced.",
				phrase_ranks(scene->findings, wait->comm, &untraced),
				untraced.count == 1 ? "was" : "were");
}

static bool job_has_lost_a_peer(const struct scene *scene, const struct wait *wait)
{
	vector_for_each(&scene->actors, actor)
		if ((*actor)->has_lost_peer &&
		    (*actor)->suspect.process->job == wait->waiters.items[0]->suspect.process->job)
			return true;
	return false;
}

/* A library that has reported an error may know better than the waits do. */
static void widen_by_errors(struct scene *scene, struct finding *finding, const struct wait *wait)
{
	if (finding->comm && wait->untraced.count && job_has_lost_a_peer(scene, wait)) {
		vector_for_each(&wait->untraced, rank)
			vector_push(&finding->ranks, *rank);
		finding_explain(finding, "A connection has been lost, so the cause may instead be "
					 "that a rank which was not traced has exited.");
	}
	for (size_t i = 0; i < MIN(wait->waiters.count, MOST_DESCRIBED); i++) {
		struct actor *waiter = wait->waiters.items[i];
		const struct seat *seat = finding->comm ? actor_seat(waiter, finding->comm) : NULL;

		if (seat && waiter->has_error && !waiter->has_lost_peer) {
			finding_blame(finding, seat);
			describe(scene, finding, waiter, finding->comm);
		}
	}
}

struct finding *word_absence(struct scene *scene, const struct wait *wait,
			     const actor_list *culprits, bool are_certain)
{
	struct finding *finding = open_finding(scene, FOUND_HANG, wait, culprits);
	const char *who = phrase_suspects(scene->findings, &finding->suspects);

	if (wait->kind == FOR_DATA || culprits->items[0]->stopped)
		finding->message =
			text_format("%s %s stopped, and %s.", who,
				    culprits->count == 1 ? "is" : "are", phrase_wait(scene, wait));
	else if (are_certain)
		finding->message = text_format("%s %s not arrived where %s.", who,
					       has(culprits->count), phrase_wait(scene, wait));
	else
		finding->message = text_format(
			"%s, and the cause is %s%s, which %s not seen waiting.",
			phrase_wait(scene, wait), culprits->count == 1 ? "probably " : "among ",
			who, culprits->count == 1 ? "is" : "are");
	if (wait->kind == FOR_MISSING && !wait->has_counts && wait->block &&
	    wait->block->kind == IN_COLLECTIVE && culprits->count > wait->waiters.count)
		finding_explain(finding,
				"Nothing counts their calls. If %s passed other arguments than "
				"they did, they may have left this one instead.",
				phrase_members(scene, &wait->waiters, wait->comm));
	describe_all(scene, finding, culprits);
	widen_by_errors(scene, finding, wait);
	mention_untraced(scene, finding, wait);
	return finding;
}

struct finding *word_exit(struct scene *scene, const struct wait *wait, const actor_list *culprits)
{
	struct finding *finding = open_finding(scene, FOUND_EXITED, wait, culprits);

	finding->message = text_format("%s exited, and %s.",
				       phrase_suspects(scene->findings, &finding->suspects),
				       phrase_wait(scene, wait));
	finding_explain(finding,
			"That was %s before the others were last seen. Look at its output, "
			"and in its host's kernel log for the OOM killer.",
			units_time(wait->until_ns - culprits->items[0]->until_ns).text);
	describe_all(scene, finding, culprits);
	return finding;
}

struct finding *word_untraced(struct scene *scene, const struct wait *wait,
			      const actor_list *unseen)
{
	struct findings *findings = scene->findings;
	struct finding *finding = open_finding(scene, FOUND_HANG, wait, unseen);

	vector_for_each(&wait->untraced, rank)
		vector_push(&finding->ranks, *rank);

	const char *who = finding->comm	  ? phrase_ranks(findings, finding->comm, &finding->ranks)
			  : unseen->count ? phrase_actors(scene, unseen)
					  : "the job's other ranks";

	finding->message = text_format("%s. No rank that was seen is missing, so the cause is with "
				       "%s, which %s not traced%s, or "
				       "beyond.",
				       phrase_wait(scene, wait), who,
				       finding->ranks.count == 1 ? "was" : "were",
				       unseen->count ? " then" : "");
	finding_explain(
		finding,
		"Run `commbpf status -o FILE` on every node of the job, and give all "
		"the files to `commbpf diagnose`. A rank that is on none of them has exited.");
	describe_all(scene, finding, &wait->waiters);
	if (wait->block && block_is_proxy_op(wait->block) && wait->block->peer != UNKNOWN) {
		finding->channel = wait->block->state->channel;
		finding->peer = wait->block->peer;
	}
	return finding;
}

static void list_calls(struct scene *scene, struct finding *finding, const struct wait *wait)
{
	for (size_t i = 0; !wait->comm && i < MIN(wait->waiters.count, MOST_LINKS_SHOWN); i++)
		finding_explain(finding, "%s is in %s.",
				phrase_actor(scene, wait->waiters.items[i], NULL),
				phrase_call(scene, wait->waiters.items[i]->blocks.items));
}

static bool is_traced(const struct scene *scene, const struct suspect *neighbour, int world_rank)
{
	vector_for_each(&scene->actors, actor)
		if ((*actor)->suspect.rank == world_rank &&
		    (*actor)->suspect.process->job == neighbour->process->job)
			return true;
	return false;
}

/* Nothing shows where they run, but a host's ranks are numbered together. */
static void blame_untraced_neighbours(const struct scene *scene, struct finding *finding,
				      const struct wait *wait)
{
	enum { MOST_ON_A_HOST = 8 };
	const struct suspect *at = &wait->block->actor->suspect;
	int world_size = at->process->world_size;
	int first = (finding->comm ? wait->block->seat->rank : at->rank) - MAX(at->device, 0);

	vector_for_each(&wait->untraced, rank)
		if (finding->comm && *rank >= first && *rank < first + MOST_ON_A_HOST)
			vector_push(&finding->ranks, *rank);
	if (finding->comm || !wait->untraced.count || at->rank == UNKNOWN)
		return;
	vector_for_each(&wait->block->actor->seats, seat)
		world_size = MAX(world_size, (*seat)->comm->nranks);
	for (int64_t rank = MAX(first, 0); rank < MIN((int64_t)first + MOST_ON_A_HOST, world_size);
	     rank++)
		if (!is_traced(scene, at, rank))
			vector_push(&finding->ranks, rank);
}

/* Kernels can be queued behind those of a communicator that was not seen. */
static actor_list list_everyone(const struct scene *scene, const struct wait *wait)
{
	bool may_be_queued = wait->block && block_is_proxy_op(wait->block) && !wait->has_begun;
	uint64_t job = wait->waiters.items[0]->suspect.process->job;
	actor_list everyone = { 0 };

	vector_for_each(&scene->actors, actor)
		if (may_be_queued ? (*actor)->seats.count && (*actor)->suspect.process->job == job
				  : wait->comm && actor_seat(*actor, wait->comm))
			vector_push(&everyone, *actor);
	return everyone;
}

struct finding *word_standstill(struct scene *scene, const struct wait *wait)
{
	actor_list everyone = list_everyone(scene, wait);
	const actor_list *culprits = wait->obstruction ? &wait->targets
				     : wait->comm      ? &everyone
						       : &wait->waiters;
	struct finding *finding = open_finding(scene, FOUND_HANG, wait, culprits);

	finding->message =
		text_format("%s. %s is missing, %s %s.", phrase_wait(scene, wait),
			    wait->untraced.count ? "No rank that was seen" : "Nobody",
			    wait->obstruction ? "but" : "and",
			    wait->obstruction ?: "nothing shows which rank is the cause");
	if (wait->block && block_is_proxy_op(wait->block)) {
		const struct trace_state *op = wait->block->state;

		finding->channel = op->channel;
		finding->peer = op->peer;
		finding_explain(finding,
				"%s's %s on channel %" PRId64 " has done %" PRId64 " of %" PRId64
				" steps, and waits for the %s.",
				phrase_actor(scene, wait->block->actor, wait->comm), op->direction,
				op->channel, op->step, op->steps,
				*op->waits_for ? op->waits_for : "proxy");
	}
	if (wait->block && wait->may_hide_ranks)
		blame_untraced_neighbours(scene, finding, wait);
	list_calls(scene, finding, wait);
	describe_all(scene, finding, culprits);
	mention_untraced(scene, finding, wait);
	free(everyone.items);
	return finding;
}

/* Where data stops at a host, any of its ranks that is in both communicators could be the link. */
static void add_candidates(actor_list *actors, const struct wait *before, struct link link)
{
	vector_push(actors, link.actor);
	vector_for_each(&before->targets, target)
		if (before->may_hide_ranks && *target != link.actor &&
		    actor_seat(*target, link.wait->comm))
			vector_push(actors, *target);
}

struct finding *word_deadlock(struct scene *scene, const struct link *cycle, size_t length)
{
	actor_list actors = { 0 };

	for (size_t i = 0; i < length; i++)
		add_candidates(&actors, cycle[(i + length - 1) % length].wait, cycle[i]);

	struct finding *finding = open_finding(scene, FOUND_DEADLOCK, cycle->wait, &actors);

	finding->message =
		text_format("%s%s %s waited %s for %s.", actors.count > length ? "Some of " : "",
			    phrase_suspects(scene->findings, &finding->suspects), has(length),
			    length == 1	  ? "on itself"
			    : length == 2 ? "on each other"
					  : "in a cycle",
			    units_time(cycle->wait->stalled_ns).text);
	for (size_t i = 0; i < MIN(length, MOST_LINKS_SHOWN); i++)
		finding_explain(
			finding, "%s waits for %s in %s.",
			phrase_actor(scene, cycle[i].actor, cycle[i].wait->comm),
			phrase_actor(scene, cycle[(i + 1) % length].actor, cycle[i].wait->comm),
			phrase_place(scene, cycle[i].wait));
	if (length > MOST_LINKS_SHOWN)
		finding_explain(finding, "The cycle has %zu more.", length - MOST_LINKS_SHOWN);
	describe_all(scene, finding, &actors);
	free(actors.items);
	return finding;
}
