/*
 * Causes are tried from the surest to the least sure. Each explains its wait, and with that every
 * wait for one of its waiters, and so on, so that victims give no findings of their own.
 */
#include "diagnosis/hang.h"

#include <math.h>

#include "diagnosis/hang_wording.h"
#include "diagnosis/obstruction.h"
#include "formats/units.h"

/* An exit is noticed up to a scan late, and a launcher's signal reaches ranks one by one. */
#define EXIT_LEAD_NS (250 * NS_PER_MS)
#define SAME_EXIT_NS (60 * NS_PER_MS)

/* What the wall clocks of hosts are trusted to. */
#define CLOCK_SLACK_NS NS_PER_S

enum { MOST_EVIDENCE = 10 };

enum condition {
	DIED,
	BUSY,	 /* it is getting on with something else */
	UNSEEN,	 /* its trace ended earlier, or would not show a call */
	BLOCKED, /* it waits for others, whom it names */
	IN_A_CALL,
	IDLE,
};

static bool is_stuck(const struct scene *scene, const struct wait *wait)
{
	return wait->stalled_ns >= scene->stuck_after_ns || wait->was_found_late;
}

static bool is_open(const struct scene *scene, const struct wait *wait)
{
	return !wait->is_explained && is_stuck(scene, wait) &&
	       (wait->comm ? wait->comm->is_selected : !scene->ledger->selection.comm);
}

/* By how much the times of two actors can be out. */
static double slack_between(const struct actor *a, const struct actor *b)
{
	const struct ledger_trace *x = a->suspect.process->trace, *y = b->suspect.process->trace;

	if (x == y)
		return 0;
	return x->error_ns == UNKNOWN || y->error_ns == UNKNOWN ? CLOCK_SLACK_NS
								: x->error_ns + y->error_ns;
}

static bool has_died(const struct actor *actor, const struct wait *wait)
{
	/* A snapshot does not show when. */
	if (!actor->exited || !actor->suspect.process->exited)
		return actor->exited;
	vector_for_each(&wait->waiters, waiter)
		if ((*waiter)->until_ns - actor->until_ns >
		    EXIT_LEAD_NS + slack_between(actor, *waiter))
			return true;
	return false;
}

/* `status` does not stay with an idle node. */
static bool has_been_quiet(const struct scene *scene, const struct actor *actor,
			   const struct wait *wait)
{
	bool is_recent = actor->until_ns > wait->until_ns - wait->stalled_ns - CLOCK_SLACK_NS;

	return scene_is_long_quiet(scene, actor->quiet_ns) ||
	       (!actor->has_moved && (is_recent || wait->has_counts));
}

static enum condition condition_of(const struct scene *scene, const struct actor *actor,
				   const struct wait *wait)
{
	bool is_quiet = has_been_quiet(scene, actor, wait);
	/* A watchdog ends a rank that has waited too long, which does not make it the cause. */
	bool gave_up = false;

	vector_for_each(&actor->waits, own)
		gave_up |= is_stuck(scene, *own) && is_quiet;
	if (has_died(actor, wait) && !gave_up)
		return DIED;
	if (actor->stopped)
		return IDLE;
	/* It may poll, which looks like progress. */
	if (actor->blocks.count && actor->blocks.items->is_start_up && wait->kind == FOR_ANYONE)
		return IN_A_CALL;
	if (!is_quiet)
		return wait->until_ns - actor->until_ns > CLOCK_SLACK_NS || !actor->has_moved ||
				       !actor->suspect.process->trace->ended
			       ? UNSEEN
			       : BUSY;
	vector_for_each(&actor->waits, own)
		if ((*own)->kind != FOR_ANYONE)
			return BLOCKED;
	if (actor->waits.count)
		return IN_A_CALL;
	if (wait->kind == FOR_DATA || actor->may_wait_unseen)
		return BLOCKED;
	return actor_is_in_view(actor, wait->lib) || wait->has_counts ? IDLE : UNSEEN;
}

static void list_targets(const struct scene *scene, const struct wait *wait,
			 enum condition condition, actor_list *list)
{
	vector_for_each(&wait->targets, target)
		if (condition_of(scene, *target, wait) == condition)
			vector_push(list, *target);
}

static bool has_target(const struct scene *scene, const struct wait *wait, enum condition condition)
{
	vector_for_each(&wait->targets, target)
		if (condition_of(scene, *target, wait) == condition)
			return true;
	return false;
}

/* `finding` is NULL if the wait is no fault. */
static void explain(struct scene *scene, struct wait *first, struct finding *finding)
{
	wait_list queue = { 0 };

	first->is_explained = true;
	vector_push(&queue, first);
	for (size_t i = 0; i < queue.count; i++) {
		struct wait *wait = queue.items[i];

		if (finding && i && is_stuck(scene, wait) &&
		    finding->evidence.count < MOST_EVIDENCE)
			finding_explain(finding, "In turn, %s.", phrase_wait(scene, wait));
		vector_for_each(&wait->waiters, waiter) {
			if ((*waiter)->is_explained)
				continue;
			(*waiter)->is_explained = true;
			vector_for_each(&(*waiter)->awaited_by, next)
				if (!(*next)->is_explained) {
					(*next)->is_explained = true;
					vector_push(&queue, *next);
				}
		}
	}
	free(queue.items);
}

/* All that waits for the culprits is explained with it. Frees the list. */
static void name(struct scene *scene, struct wait *wait, actor_list *culprits,
		 struct finding *finding)
{
	explain(scene, wait, finding);
	vector_for_each(culprits, culprit) {
		(*culprit)->named_in = finding;
		vector_for_each(&(*culprit)->awaited_by, other) {
			if ((*other)->is_explained)
				continue;
			if (is_stuck(scene, *other) && finding->evidence.count < MOST_EVIDENCE)
				finding_explain(finding, "Also, %s.", phrase_wait(scene, *other));
			explain(scene, *other, finding);
		}
	}
	free(culprits->items);
}

static bool has_stopped_neighbour(const struct actor *actor)
{
	vector_for_each(&actor->awaited_by, wait)
		vector_for_each(&(*wait)->targets, other)
			if ((*other)->stopped && !actor->stopped &&
			    strcmp((*other)->suspect.process->who->host,
				   actor->suspect.process->who->host) == 0)
				return true;
	return false;
}

/* A rank that seems idle can be waiting for another of its host, with no proxy op to show it. */
static void keep_new_culprits(actor_list *actors)
{
	size_t kept = 0;

	vector_for_each(actors, actor)
		if (!(*actor)->named_in && !has_stopped_neighbour(*actor))
			actors->items[kept++] = *actor;
	actors->count = kept;
}

static void explain_by_mismatch(struct scene *scene, struct wait *wait)
{
	struct finding *finding = wait->comm ? table_get(&scene->mismatches, &wait->comm) : NULL;

	if (!finding || (wait->block && wait->block->kind != IN_COLLECTIVE))
		return;
	if (is_stuck(scene, wait)) {
		finding->stalled_ns = wait->stalled_ns;
		finding_explain(finding, "Since then, %s.", phrase_wait(scene, wait));
	}
	explain(scene, wait, finding);
	vector_for_each(&wait->comm->seats, seat)
		scene_actor(scene, *seat)->named_in = finding;
}

/* One rank's end brings the others down, so only the first to go is named. */
static void find_exit(struct scene *scene, struct wait *wait)
{
	actor_list dead = { 0 }, first = { 0 };
	double first_ns = INFINITY;

	if (wait->is_explained || (wait->comm && !wait->comm->is_selected) ||
	    (wait->kind == FOR_ANYONE && !is_open(scene, wait)))
		return;
	list_targets(scene, wait, DIED, &dead);
	vector_for_each(&dead, actor)
		first_ns = MIN(first_ns, (*actor)->until_ns);
	vector_for_each(&dead, actor)
		if ((*actor)->until_ns - first_ns < SAME_EXIT_NS && !(*actor)->named_in)
			vector_push(&first, *actor);
	if (first.count)
		name(scene, wait, &first, word_exit(scene, wait, &first));
	free(dead.items);
}

/* This looks at waits that are explained, too: two ranks can be missing independently. */
static void find_missing(struct scene *scene, struct wait *wait)
{
	actor_list idle = { 0 };

	if ((wait->kind != FOR_MISSING && wait->kind != FOR_DATA) || !is_stuck(scene, wait) ||
	    wait->may_move || !wait->comm->is_selected || has_target(scene, wait, BUSY) ||
	    has_target(scene, wait, DIED))
		return;
	list_targets(scene, wait, IDLE, &idle);
	keep_new_culprits(&idle);
	if (idle.count)
		name(scene, wait, &idle, word_absence(scene, wait, &idle, true));
	else
		free(idle.items);
}

static void excuse_busy(struct scene *scene, struct wait *wait)
{
	actor_list busy = { 0 }, seen = { 0 };

	if (!is_open(scene, wait) || wait->kind == FOR_DATA)
		return;
	list_targets(scene, wait, BUSY, &busy);
	vector_for_each(&busy, actor)
		if (!(*actor)->is_silent_in_gap)
			vector_push(&seen, *actor);
	if (seen.count && !wait->may_move)
		findings_note(scene->findings, "%s, but %s made other calls meanwhile.",
			      phrase_wait(scene, wait), phrase_actors(scene, &seen));
	if (busy.count && !seen.count) {
		scene->findings->doubt = findings_note(
			scene->findings,
			"%s. A gap in the budget's windows hides whether %s made other calls; "
			"`commbpf status` or a longer capture can tell.",
			phrase_wait(scene, wait), phrase_actors(scene, &busy));
		scene->findings->is_blind = true;
	}
	if (busy.count)
		explain(scene, wait, NULL);
	free(busy.items);
	free(seen.items);
}

static uint64_t job_of(const struct wait *wait)
{
	return wait->waiters.items[0]->suspect.process->job;
}

/* Where waits name only candidates, those of the whole job make one finding. */
static void find_candidates(struct scene *scene, const wait_list *waits, struct wait *wait,
			    enum condition condition)
{
	actor_list all = { 0 }, candidates = { 0 };
	struct table listed = TABLE_OF(void *);
	bool is_vague = wait->kind == FOR_ANYONE;

	if (!is_open(scene, wait) || (is_vague && condition == IN_A_CALL) ||
	    (wait->may_move && wait->has_counts) || wait->kind == FOR_DATA ||
	    !has_target(scene, wait, condition))
		return;
	vector_for_each(waits, other)
		if (is_open(scene, *other) && job_of(*other) == job_of(wait) &&
		    ((*other)->kind == FOR_ANYONE) == is_vague && (*other)->kind != FOR_DATA)
			list_targets(scene, *other, condition, &all);
	vector_for_each(&all, actor)
		if (!table_get(&listed, actor)) {
			table_put(&listed, actor, *actor);
			vector_push(&candidates, *actor);
		}
	name(scene, wait, &candidates,
	     word_absence(scene, wait, &candidates,
			  wait->kind == FOR_MISSING && wait->targets.count == 1 &&
				  candidates.count == 1));
	table_clear(&listed, NULL);
	free(all.items);
}

struct step {
	struct link link;
	size_t target, own; /* the next edge to try: one of a target's own waits */
};

typedef VECTOR(struct step) step_list;

static bool can_be_in_cycle(const struct scene *scene, const struct wait *wait)
{
	return is_open(scene, wait) && !wait->may_move && wait->kind != FOR_ANYONE &&
	       (wait->kind != FOR_DATA || !wait->untraced.count) && wait->visit != VISITED;
}

static bool is_target(const struct wait *wait, const struct actor *actor)
{
	vector_for_each(&actor->awaited_by, other)
		if (*other == wait)
			return true;
	return false;
}

/*
 * Whether a target of `wait` is held up by one of its own waits. A host launches ahead of its GPU,
 * so a wait for data may be merely queued behind the real one.
 */
static bool is_held_up_in(const struct scene *scene, const struct wait *wait, struct link own)
{
	if (own.wait->kind != FOR_DATA)
		return own.wait != wait || (wait->block && wait->block->kind == IN_TRANSFER);
	return own.wait->comm != wait->comm && !is_target(own.wait, own.actor) &&
	       (wait->kind != FOR_DATA || host_has_begun(scene, own.wait, own.actor));
}

static bool next_link(const struct scene *scene, struct step *step, struct link *next)
{
	const struct wait *wait = step->link.wait;

	for (; step->target < wait->targets.count; step->target++, step->own = 0) {
		next->actor = wait->targets.items[step->target];
		while (step->own < next->actor->waits.count) {
			next->wait = next->actor->waits.items[step->own++];
			if (can_be_in_cycle(scene, next->wait) && is_held_up_in(scene, wait, *next))
				return true;
		}
	}
	return false;
}

static void report_cycle(struct scene *scene, const step_list *path, struct link closing)
{
	VECTOR(struct link) cycle = { 0 };

	vector_for_each(path, step)
		if (step->link.wait == closing.wait)
			vector_push(&cycle, closing);
		else if (cycle.count)
			vector_push(&cycle, step->link);

	struct finding *finding = word_deadlock(scene, cycle.items, cycle.count);

	vector_for_each(&cycle, link)
		link->wait->is_explained = true;
	vector_for_each(&cycle, link)
		explain(scene, link->wait, finding);
	free(cycle.items);
}

static void find_cycle(struct scene *scene, struct wait *start)
{
	step_list path = { 0 };
	struct link next;

	if (can_be_in_cycle(scene, start))
		vector_push(&path, { .link.wait = start })->link.wait->visit = ON_PATH;
	while (path.count) {
		struct step *step = &path.items[path.count - 1];

		if (step->link.wait->is_explained || !next_link(scene, step, &next)) {
			step->link.wait->visit = VISITED;
			path.count--;
		} else if (next.wait->visit == ON_PATH) {
			report_cycle(scene, &path, next);
		} else {
			vector_push(&path, { .link = next })->link.wait->visit = ON_PATH;
		}
	}
	free(path.items);
}

static bool has_explained_waiter(const struct wait *wait)
{
	vector_for_each(&wait->waiters, waiter)
		if ((*waiter)->is_explained)
			return true;
	return false;
}

/* What cannot be traced further is one finding for the job. */
static void explain_job(struct scene *scene, const wait_list *waits, struct wait *wait,
			struct finding *finding)
{
	explain(scene, wait, finding);
	vector_for_each(waits, other)
		if (is_open(scene, *other) && job_of(*other) == job_of(wait)) {
			if (finding->evidence.count < MOST_EVIDENCE)
				finding_explain(finding, "Also, %s.", phrase_wait(scene, *other));
			explain(scene, *other, finding);
		}
}

static bool is_unexplained(const struct scene *scene, const struct wait *wait)
{
	return is_open(scene, wait) && !wait->may_move && !has_explained_waiter(wait);
}

static struct finding *finding_in_job(const struct scene *scene, uint64_t job)
{
	vector_for_each(&scene->actors, actor)
		if ((*actor)->named_in && (*actor)->suspect.process->job == job)
			return (*actor)->named_in;
	return NULL;
}

/* Of the job's open waits, the one that has the most ranks that were not traced. */
static struct wait *least_traced(const struct scene *scene, const wait_list *waits,
				 struct wait *wait)
{
	vector_for_each(waits, other)
		if (is_open(scene, *other) && job_of(*other) == job_of(wait) &&
		    (*other)->untraced.count &&
		    (!wait->untraced.count || (*other)->comm->nranks > wait->comm->nranks))
			wait = *other;
	return wait;
}

static void find_untraced(struct scene *scene, const wait_list *waits, struct wait *wait)
{
	int world_size = wait->waiters.items[0]->suspect.process->world_size;
	actor_list unseen = { 0 };

	if (!is_unexplained(scene, wait))
		return;
	wait = least_traced(scene, waits, wait);
	list_targets(scene, wait, UNSEEN, &unseen);
	if (unseen.count || wait->untraced.count ||
	    (wait->kind == FOR_ANYONE && (int)wait->targets.count < world_size))
		explain_job(scene, waits, wait,
			    finding_in_job(scene, job_of(wait))
				    ?: word_untraced(scene, wait, &unseen));
	free(unseen.items);
}

static bool leads_to_another(const struct scene *scene, const struct wait *wait)
{
	vector_for_each(&wait->targets, target)
		vector_for_each(&(*target)->waits, own)
			if (is_open(scene, *own) && (*own)->obstruction &&
			    is_held_up_in(scene, wait, (struct link){ *target, *own }))
				return true;
	return false;
}

/* Where data stops, from the surest sign that the cause is there. */
enum stoppage {
	AT_A_WRONG_ARGUMENT,
	ON_A_LINK,
	AT_A_GPU,
	AT_A_GPU_THAT_WAITS, /* in another collective */
	BEFORE_ANY_KERNEL,
	NOWHERE,
};

/* With part of a job unseen, a GPU may be waiting for that part in any other communicator. */
static bool may_wait_for_untraced(const struct scene *scene, const wait_list *waits,
				  const struct wait *wait)
{
	vector_for_each(waits, other)
		if (is_stuck(scene, *other) && job_of(*other) == job_of(wait) &&
		    (*other)->untraced.count && (*other != wait || wait->obstacle == DRY_GPU))
			return true;
	return false;
}

static enum stoppage stoppage_of(const struct scene *scene, const wait_list *waits,
				 const struct wait *wait)
{
	if (wait->obstacle == UNWANTED_DATA)
		return AT_A_WRONG_ARGUMENT;
	if (wait->obstacle == STARVED_LINK)
		return ON_A_LINK;
	if (wait->obstacle == NO_OBSTACLE || may_wait_for_untraced(scene, waits, wait))
		return NOWHERE;
	if (!wait->has_begun)
		return BEFORE_ANY_KERNEL;
	return leads_to_another(scene, wait) ? AT_A_GPU_THAT_WAITS : AT_A_GPU;
}

/* A GPU that stands still is taken to wait for whatever else has been found in its job. */
static void find_standstills(struct scene *scene, const wait_list *waits, enum stoppage stoppage)
{
	vector_for_each(waits, each) {
		struct wait *wait = *each;
		bool is_sure = stoppage <= ON_A_LINK;

		if (!is_unexplained(scene, wait) || (is_sure && wait->obstacle > STARVED_LINK) ||
		    (!wait->obstacle && stoppage < NOWHERE) ||
		    stoppage_of(scene, waits, wait) > stoppage)
			continue;

		struct finding *finding = is_sure || wait->kind != FOR_DATA
						  ? NULL
						  : finding_in_job(scene, job_of(wait));

		finding = finding ?: word_standstill(scene, wait);
		explain_job(scene, waits, wait, finding);
		vector_for_each(&scene->actors, actor)
			if ((*actor)->suspect.process->job == job_of(wait))
				(*actor)->named_in = (*actor)->named_in ?: finding;
	}
}

/* A crash and a Ctrl-C look alike when the launcher ends all ranks at once. */
static void note_sudden_end(struct scene *scene, const wait_list *waits)
{
	vector_for_each(waits, each) {
		const struct wait *wait = *each;

		if (scene->findings->list.count || wait->is_explained ||
		    wait->kind != FOR_MISSING || !wait->waiters.items[0]->exited ||
		    !wait->comm->is_selected)
			continue;
		scene->findings->doubt =
			findings_note(scene->findings,
				      "The job ended where %s, with no sign of %s. If it crashed, "
				      "look there first.",
				      phrase_wait(scene, wait),
				      wait->targets.count ? phrase_actors(scene, &wait->targets)
							  : "a rank that was not traced");
		scene->findings->is_blind = true;
		return;
	}
}

/* A wait that lasted all the time that it was watched could be a hang, however short. */
static void note_doubts(struct scene *scene, const wait_list *waits)
{
	const struct wait *longest = NULL;

	vector_for_each(waits, wait)
		if (!(*wait)->is_explained &&
		    (!longest || (*wait)->stalled_ns > longest->stalled_ns))
			longest = *wait;
	if (!longest || scene->findings->list.count || scene->findings->doubt)
		return;

	const struct ledger_process *process = longest->waiters.items[0]->suspect.process;
	bool throughout = longest->stalled_ns > (process->until_ns - process->from_ns) / 10 * 9 ||
			  (process->trace->stuck_after_ns && !longest->waiters.items[0]->has_moved);

	if (is_stuck(scene, longest) && longest->may_move)
		scene->findings->doubt =
			findings_note(scene->findings,
				      "%s, or has gone on in a way that memory does not show. A "
				      "capture would show its calls.",
				      phrase_wait(scene, longest));
	else if (throughout || longest->stalled_ns >= NS_PER_S)
		scene->findings->doubt = findings_note(
			scene->findings, "At the end, %s; --stuck-after is %s.",
			phrase_wait(scene, longest), units_time(scene->stuck_after_ns).text);
	scene->findings->is_blind |= throughout || (is_stuck(scene, longest) && longest->may_move);
}

void find_hangs(struct scene *scene)
{
	wait_list waits = waits_of(scene);

	vector_for_each(&waits, wait)
		explain_by_mismatch(scene, *wait);
	vector_for_each(&waits, wait)
		find_exit(scene, *wait);
	find_standstills(scene, &waits, AT_A_WRONG_ARGUMENT);
	vector_for_each(&waits, wait)
		find_missing(scene, *wait);
	vector_for_each(&waits, wait)
		excuse_busy(scene, *wait);
	vector_for_each(&waits, wait)
		find_candidates(scene, &waits, *wait, IDLE);
	find_standstills(scene, &waits, ON_A_LINK);
	vector_for_each(&waits, wait)
		find_cycle(scene, *wait);
	vector_for_each(&waits, wait)
		find_candidates(scene, &waits, *wait, IN_A_CALL);
	for (enum stoppage stoppage = AT_A_GPU; stoppage < NOWHERE; stoppage++)
		find_standstills(scene, &waits, stoppage);
	vector_for_each(&waits, wait)
		find_untraced(scene, &waits, *wait);
	find_standstills(scene, &waits, NOWHERE);
	note_sudden_end(scene, &waits);
	note_doubts(scene, &waits);
	waits_free(&waits);
}
