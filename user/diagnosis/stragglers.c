#include "diagnosis/stragglers.h"

#include <math.h>

#include "diagnosis/arrivals.h"
#include "formats/units.h"
#include "util/text.h"

enum { FEWEST_TIMES = 4, FEWEST_SCATTERED_TIMES = 8, MOST_LINES = 4 };

struct score {
	const struct seat *seat;
	size_t last, sure, excused, by_kind[LATENESSES];
	double late_ns, cost_ns; /* summed over the collectives in which it was last */
	const struct entry *first;

	/* The part of those sums that was added since the ranks met at `met_ns`. */
	struct {
		double met_ns, late_ns, cost_ns;
	} counted;
};

/* What a collective can show. */
enum view { VIEW_CALLS, VIEW_LAUNCHES, VIEW_CHAIN, VIEW_KERNELS, VIEWS };

/* One communicator's record. */
struct standings {
	const struct ledger_comm *comm;
	struct arrivals arrivals;
	VECTOR(struct score) scores; /* as its seats; in the end, latest first */
	size_t judged, blamed;	     /* collectives; and how many of the first scores */
	size_t by_view[VIEWS];
	double from_ns, until_ns;
	struct finding *finding;
};

typedef VECTOR(struct standings) standings_list;

static enum view view_of(const struct arrivals *arrivals)
{
	return arrivals->kind == LATE_CALL	     ? VIEW_CALLS
	       : arrivals->kind == LATE_LAUNCH_ALONE ? VIEW_LAUNCHES
	       : arrivals->synchronises		     ? VIEW_KERNELS
						     : VIEW_CHAIN;
}

/* A delay that showed in a broadcast or a reduce shows again where the ranks next meet. */
static void add_lateness(struct score *score, const struct arrivals *arrivals,
			 const struct arrival *rank, double met_ns)
{
	double late_ns = rank->late_ns, cost_ns = arrivals->cost_ns;

	if (score->counted.met_ns != met_ns)
		score->counted = (typeof(score->counted)){ .met_ns = met_ns };
	if (arrivals->synchronises) {
		/* Others may wait here than there, but none for longer than it was late. */
		cost_ns = fmin(cost_ns, fmax(late_ns - score->counted.cost_ns, 0));
		late_ns = fmax(late_ns - score->counted.late_ns, 0);
	}
	score->late_ns += late_ns;
	score->cost_ns += cost_ns;
	if (!arrivals->synchronises) {
		score->counted.late_ns += late_ns;
		score->counted.cost_ns += cost_ns;
	} else if (late_ns < score->counted.late_ns) {
		return;
	}
	score->first = score->first ?: rank->entry;
	score->last++;
	score->sure += rank->is_sure;
	score->by_kind[arrivals->kind]++;
}

static bool add_collective(void *context, const struct matched *matched)
{
	struct standings *standings = context;
	struct arrivals *arrivals = &standings->arrivals;
	double met_ns = arrivals->met_ns;
	struct score *score = standings->scores.items;

	if (!arrivals_judge(arrivals, matched)) {
		/* Shares are of the time that was seen. */
		if (arrivals->follows_gap && standings->judged) {
			standings->from_ns += arrivals->last_ns - standings->until_ns;
			standings->until_ns = arrivals->last_ns;
		}
		return true;
	}
	if (!standings->judged++)
		standings->from_ns = met_ns;
	standings->until_ns = arrivals->last_ns;
	standings->by_view[view_of(arrivals)]++;
	vector_for_each(&arrivals->ranks, rank) {
		if (!rank->late_ns && !rank->is_victim)
			continue;
		while (score->seat != rank->seat)
			score++;
		score->excused += !rank->late_ns;
		if (rank->late_ns)
			add_lateness(score, arrivals, rank, met_ns);
	}
	return true;
}

static int compare_scores(const void *left, const void *right)
{
	const struct score *a = left, *b = right;

	return COMPARE(b->late_ns, a->late_ns) ?: COMPARE(a->seat->rank, b->seat->rank);
}

static double share_of_time(const struct standings *standings, double time_ns)
{
	return fmin(time_ns / fmax(standings->until_ns - standings->from_ns, 1), 1);
}

static bool is_sure(const struct score *score)
{
	return 2 * score->sure > score->last;
}

/* Any rank is last now and then. `usual` is the average of those that are not blamed. */
static bool is_persistent(const struct standings *standings, const struct score *score,
			  double usual_times, double usual_ns)
{
	double share = share_of_time(standings, score->late_ns);

	if (score->last < FEWEST_TIMES || score->late_ns < 5 * usual_ns)
		return false;
	if (4 * score->last >= 3 * standings->judged || share >= 0.5)
		return true;
	/* As when only the first of each step's collectives is late. */
	return score->last >= FEWEST_SCATTERED_TIMES + 4 * usual_times && share >= 0.02 &&
	       score->late_ns / score->last >= 1.5 * LEAST_DELAY_NS;
}

/* Blames the latest rank and those that are nearly as late, if they stand out from the rest. */
static void choose_blamed(struct standings *standings)
{
	const struct score *scores = standings->scores.items;
	size_t count = standings->scores.count, close = 1;
	double usual_times = 0, usual_ns = 0;

	vector_sort(&standings->scores, compare_scores);
	while (close < count &&
	       scores[close].late_ns >= (is_sure(&scores[close]) ? 0.5 : 0.7) * scores->late_ns)
		close++;
	if (close == count)
		return;
	for (size_t i = close; i < count; i++) {
		usual_times += (double)scores[i].last / (count - close);
		usual_ns += scores[i].late_ns / (count - close);
	}
	/* Leaving one of several candidates out could leave the culprit out. */
	if (!is_sure(scores) && is_persistent(standings, scores, usual_times, usual_ns))
		standings->blamed = close;
	while (standings->blamed < close &&
	       is_persistent(standings, &scores[standings->blamed], usual_times, usual_ns))
		standings->blamed++;
}

static double doubt_of(const struct standings *standings)
{
	double doubt_ns = 0;

	vector_for_each(&standings->scores, score)
		doubt_ns =
			fmax(doubt_ns, clocks_doubt_ns(standings->scores.items->seat, score->seat));
	return doubt_ns;
}

static void rank_comm(struct standings *standings)
{
	vector_for_each(&standings->comm->seats, seat)
		vector_push(&standings->scores, { .seat = *seat });
	comm_match(standings->comm, add_collective, standings);
	arrivals_free(&standings->arrivals);
	choose_blamed(standings);
}

static enum lateness usual_kind(const struct score *score)
{
	enum lateness usual = 0;

	for (enum lateness kind = 1; kind < LATENESSES; kind++)
		if (score->by_kind[kind] > score->by_kind[usual])
			usual = kind;
	return usual;
}

static void explain_scores(const struct standings *standings, struct findings *findings)
{
	const struct score *scores = standings->scores.items;

	for (size_t i = 0; i < MIN(standings->scores.count, MOST_LINES) && scores[i].last; i++)
		finding_explain(standings->finding,
				"%s %s last in %zu of %zu collectives, by %s on average.",
				phrase_seat(findings, scores[i].seat),
				is_sure(&scores[i]) ? "was" : "may have been", scores[i].last,
				standings->judged,
				units_time(scores[i].late_ns / scores[i].last).text);
}

/* A host's ranks lie together. One that was not judged may be what its neighbours waited for. */
static void blame_unseen_beside(struct finding *finding, const struct seat *seat, int step)
{
	enum { MOST_ON_A_HOST = 16 };

	for (int64_t rank = (int64_t)seat->rank + step;
	     rank >= 0 && rank < seat->comm->nranks && llabs(rank - seat->rank) < MOST_ON_A_HOST;
	     rank += step) {
		const struct seat *other = comm_seat(seat->comm, rank);

		if (other && compare_hosts(seat, other))
			return;
		if (!other || !other->is_aligned)
			vector_push(&finding->ranks, rank);
	}
}

static void blame(struct finding *finding, const struct standings *standings)
{
	const struct score *top = standings->scores.items;

	for (const struct score *score = top; score < top + standings->blamed; score++) {
		vector_push(&finding->ranks, score->seat->rank);
		for (int step = -1; step <= 1 && !is_sure(score); step += 2)
			blame_unseen_beside(finding, score->seat, step);
	}
	ranks_settle(&finding->ranks);
	finding_blame_ranks(finding);
}

static void report(struct standings *standings, struct ledger *ledger, struct findings *findings)
{
	static const char *const advice[LATENESSES] = {
		[LATE_CALL] = "It calls late, and not for waiting in other calls: look at what it "
			      "does between them, and at what shares its CPUs.",
		[LATE_LAUNCH] =
			"Its host launches late: look at its CPU work, such as loading data.",
		[LATE_LAUNCH_ALONE] =
			"Its host launches late: look at its CPU work, such as loading data.",
		[LATE_GPU] = "Its host launches in time, but its GPU is late: look at that GPU's "
			     "clocks and at the work queued ahead of the collective.",
	};
	const struct ledger_comm *comm = standings->comm;
	const struct score *top = standings->scores.items;
	struct finding *finding = standings->finding = finding_new(findings, FOUND_STRAGGLER, comm);
	enum lateness kind = usual_kind(top);
	double late_ns = top->late_ns / top->last, doubt_ns = doubt_of(standings);
	double share = share_of_time(standings, top->cost_ns);

	blame(finding, standings);

	bool is_exact = finding->ranks.count == 1 || is_sure(top);

	finding->op = top->first->op;
	finding->seq = top->first->has_seq ? top->first->position : UNKNOWN;
	finding->cost_ns = top->cost_ns * (comm->nranks - standings->blamed);
	finding->message = text_format(
		"%s%s arrives %s late in %s, which costs the others %.0f%% of their time. %s",
		!is_exact		? "one of "
		: standings->blamed > 1 ? "each of "
					: "",
		finding->suspects.count == finding->ranks.count
			? phrase_suspects(findings, &finding->suspects)
			: phrase_ranks(findings, comm, &finding->ranks),
		units_time(late_ns).text, phrase_comm(findings, ledger, comm), 100 * share,
		advice[kind]);
	vector_push(&finding->figures, { "cause", .word = kind == LATE_GPU ? "gpu" : "host" });
	vector_push(&finding->figures, { "blame", .word = is_exact ? "each" : "one" });
	vector_push(&finding->figures, { "late_us", late_ns / 1e3, NULL });
	vector_push(&finding->figures, { "times_last", top->last, NULL });
	vector_push(&finding->figures, { "collectives", standings->judged, NULL });
	vector_push(&finding->figures, { "cost_us", top->cost_ns / 1e3, NULL });
	vector_push(&finding->figures, { "cost_share", share, NULL });

	explain_scores(standings, findings);
	finding_explain(finding, "The others each waited %s of %s for it.",
			units_time(top->cost_ns).text,
			units_time(standings->until_ns - standings->from_ns).text);
	if (!is_exact)
		finding_explain(finding,
				"A GPU shows only in what its host sends over the network, "
				"which does not tell these ranks apart.");
	if (kind == LATE_LAUNCH_ALONE)
		finding_explain(finding, "Only launches were seen. If the GPUs had other work "
					 "meanwhile, the cost is less.");
	if (comm->seats.count < (size_t)comm->nranks)
		finding_explain(finding, "Only %zu of its %d ranks were traced.", comm->seats.count,
				comm->nranks);
	if (doubt_ns)
		finding_explain(finding, "The hosts' clocks agree to within %s%s.",
				units_time(doubt_ns).text,
				doubt_ns < late_ns ? ""
						   : ", so this rests on each rank's time between "
						     "collectives, by its own clock");
}

/*
 * The clocks' bounds come from collectives' lengths, so a rank that is late to all of them widens
 * each of the two by its own lateness. That part is no reason for doubt where ends were seen: the
 * lateness is then also a rank's time since its own last end, which needs no common clock.
 */
static bool clocks_allow(const struct standings *standings, struct ledger *ledger,
			 struct findings *findings)
{
	const struct score *top = standings->scores.items;
	double late_ns = top->late_ns / top->last;

	if (late_ns >
	    doubt_of(standings) - (usual_kind(top) == LATE_LAUNCH_ALONE ? 0 : 2 * late_ns))
		return true;
	findings_note(findings,
		      "Ranks seem to arrive %s apart in %s, but the hosts' clocks are not known to "
		      "agree that closely.",
		      units_time(late_ns).text, phrase_comm(findings, ledger, standings->comm));
	findings->is_blind = true;
	return false;
}

/* The fewest suspects first, so that they stand for the same fault elsewhere. */
static int compare_standings(const void *left, const void *right)
{
	const struct standings *a = left, *b = right;

	return COMPARE(a->blamed, b->blamed)
		       ?: COMPARE(b->scores.items->cost_ns * b->comm->nranks,
				  a->scores.items->cost_ns * a->comm->nranks)
		       ?: COMPARE(a->comm->id, b->comm->id);
}

struct rank_key {
	const struct ledger_process *process;
	int64_t device;
};

static struct rank_key key_of(const struct seat *seat)
{
	return (struct rank_key){ seat->latest, seat->latest->has_many_ranks ? seat->device : 0 };
}

/* The finding that accounts for this communicator's lateness too, or NULL. */
static struct finding *known_cause(const struct standings *standings, const struct table *named)
{
	bool needs_all = is_sure(standings->scores.items);
	struct finding *cause = NULL;

	for (size_t i = 0; i < standings->blamed; i++) {
		struct rank_key key = key_of(standings->scores.items[i].seat);
		struct finding *finding = table_get(named, &key);

		if (!finding && needs_all)
			return NULL;
		cause = cause ?: finding;
	}
	return cause;
}

/* Ties each rank that is late only for having waited to the finding about where it waited. */
static void explain_victims(const standings_list *all, const struct table *named,
			    struct ledger *ledger, struct findings *findings)
{
	struct table held = TABLE_OF(struct rank_key);

	vector_for_each(all, standings)
		for (size_t i = 0; standings->finding && i < standings->scores.count; i++) {
			struct rank_key key = key_of(standings->scores.items[i].seat);

			table_put(&held, &key, standings->finding);
		}
	vector_for_each(all, standings) {
		struct finding *cause = NULL;
		rank_list victims = { 0 };

		vector_for_each(&standings->scores, score) {
			struct rank_key key = key_of(score->seat);
			struct finding *finding = table_get(&held, &key);

			if (finding && finding == (cause ?: finding) && !table_get(named, &key) &&
			    score->excused >= MAX(FEWEST_TIMES, standings->judged / 2)) {
				cause = finding;
				vector_push(&victims, score->seat->rank);
			}
		}
		if (cause && cause->evidence.count < (size_t)4 * MOST_LINES)
			finding_explain(cause,
					"In %s, %s came late only for having waited elsewhere.",
					phrase_comm(findings, ledger, standings->comm),
					phrase_ranks(findings, standings->comm, &victims));
		free(victims.items);
	}
	table_clear(&held, NULL);
}

/* One note stands for all communicators. */
static void note_unseen_cause(const standings_list *all, struct ledger *ledger,
			      struct findings *findings)
{
	rank_list victims = { 0 };

	vector_for_each(all, standings) {
		const struct ledger_comm *comm = standings->comm;

		if (comm->seats.count == (size_t)comm->nranks)
			continue;
		vector_for_each(&standings->scores, score)
			if (score->excused >= MAX(FEWEST_TIMES, standings->judged / 4))
				vector_push(&victims, score->seat->rank);
		if (!victims.count)
			continue;
		findings_note(findings,
			      "In %s, %s came late for having waited elsewhere, perhaps for a rank "
			      "that was not traced.",
			      phrase_comm(findings, ledger, comm),
			      phrase_ranks(findings, comm, &victims));
		break;
	}
	free(victims.items);
}

/* What some process did often. A wait there can hide a rank that delays all the others alike. */
struct habits {
	bool transfers, waits_in_transfers, waits_in_chains;
};

static struct habits habits_of(const struct activity *activity)
{
	const struct process_activity *process;
	struct habits habits = { 0 };

	table_for_each(&activity->processes, process) {
		size_t transfers = 0, long_transfers = 0, long_relays = 0;

		vector_for_each(&process->tasks, task) {
			bool is_long = (double)task->end_ns - task->start_ns >= LEAST_DELAY_NS;

			transfers += task->is_p2p;
			long_transfers += is_long && task->is_p2p;
			long_relays += is_long && task->relays && task->op_count;
		}
		habits.transfers |= transfers >= FEWEST_TIMES;
		habits.waits_in_transfers |= long_transfers >= FEWEST_TIMES;
		habits.waits_in_chains |= long_relays >= FEWEST_TIMES;
	}
	return habits;
}

/* Most of some process's long ops do not show when their data first moved. */
static bool has_sparse_samples(const struct activity *activity)
{
	const struct process_activity *process;

	table_for_each(&activity->processes, process) {
		size_t long_ops = 0, blurred = 0;

		vector_for_each(&process->ops, op) {
			long_ops += (double)op->end_ns - op->start_ns >= LEAST_DELAY_NS;
			blurred += (double)op->moved_ns - op->still_ns >= LEAST_DELAY_NS;
		}
		if (blurred >= FEWEST_TIMES && 2 * blurred > long_ops)
			return true;
	}
	return false;
}

/* Says what kind of straggler the job's traffic could not have shown. */
static void note_limits(const standings_list *all, const struct activity *activity,
			struct findings *findings)
{
	bool has_view[VIEWS] = { 0 }, has_collectives = false;
	struct habits habits = habits_of(activity);

	vector_for_each(all, standings) {
		has_collectives |= standings->judged >= FEWEST_TIMES;
		for (enum view view = 0; view < VIEWS; view++)
			has_view[view] |= standings->by_view[view] >= FEWEST_TIMES;
	}
	if (has_sparse_samples(activity))
		findings_note(findings, "Samples came 10 ms or more apart, which can hide a slow "
					"GPU or link. --detail step needs none.");
	if (has_collectives ? habits.waits_in_transfers : habits.transfers)
		findings_note(findings, "A straggler cannot be ruled out: lateness is not judged "
					"in sends and receives.");
	if (has_view[VIEW_CHAIN] && (habits.waits_in_chains || !has_view[VIEW_KERNELS]))
		findings_note(findings, "A slow GPU cannot be ruled out: a broadcast or a reduce "
					"does not show one at either end of its chain.");
	else if (has_view[VIEW_LAUNCHES] && !has_view[VIEW_KERNELS])
		findings_note(findings, "A slow GPU cannot be ruled out: only launches were seen, "
					"as happens within one host.");
}

void find_stragglers(struct ledger *ledger, const struct activity *activity,
		     struct findings *findings)
{
	struct table named = TABLE_OF(struct rank_key);
	standings_list all = { 0 };

	vector_for_each(&ledger->comms, comm)
		if ((*comm)->is_selected && (*comm)->seats.count > 1)
			rank_comm(vector_push(&all, { *comm, .arrivals.activity = activity }));
	vector_sort(&all, compare_standings);
	vector_for_each(&all, standings) {
		struct finding *cause = known_cause(standings, &named);

		if (!standings->blamed || !clocks_allow(standings, ledger, findings))
			continue;
		standings->finding = cause;
		if (!cause)
			report(standings, ledger, findings);
		else if (cause->evidence.count < (size_t)3 * MOST_LINES)
			finding_explain(cause, "It also holds up %s.",
					phrase_comm(findings, ledger, standings->comm));
		for (size_t i = 0; !cause && i < standings->blamed; i++) {
			struct rank_key key = key_of(standings->scores.items[i].seat);

			table_put(&named, &key, standings->finding);
		}
	}
	explain_victims(&all, &named, ledger, findings);
	if (all.count && !findings->list.count) {
		note_unseen_cause(&all, ledger, findings);
		note_limits(&all, activity, findings);
	}
	vector_for_each(&all, standings)
		free(standings->scores.items);
	free(all.items);
	table_clear(&named, NULL);
}
