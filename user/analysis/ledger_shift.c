/*
 * Each possible shift is tried on pairs of collectives, from the first that both ranks have until
 * they differ in op or size. Times refute it if no offset between the clocks lets every pair
 * overlap. A shift wins if each of its rivals is refuted, or explains far fewer pairs, or, where
 * the offset is not known exactly, follows the gaps between ends much less closely.
 */
#include "analysis/ledger_shift.h"

#include <math.h>

enum {
	FIRST_ROUND_PAIRS = 16,
	ENOUGH_PAIRS = 12, /* to win without related clocks */
	FAR_FEWER = 3,
	LONG_RUN = 64,
	STANDARD_ERRORS = 4,
	/* A regular job fits every shift for ever, so the pairs that are tried are limited. */
	WORK_FOR_AN_ENTRY = 8,
	WORK_ACROSS_CLOCKS = 1 << 19,
};

/* Between a reading's time and the moment that it read a count. */
#define READING_SLACK_NS (50 * NS_PER_MS)

/* Traces that are further apart are of different iterations, however alike they look. */
#define MOST_WALL_ERROR_NS (60.0 * NS_PER_S)

static size_t launched_by(const struct seat *seat, int64_t time_ns)
{
	size_t low = 0, high = seat->entries.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (seat->entries.items[middle].launch_ns <= time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* No launch can lie between the seat's last entry and the reading. */
static bool is_covered(const struct seat *seat, const struct count_reading *count)
{
	const struct ledger_process *process = seat->process;

	return process->trace->ended && !process->trace->lossy &&
	       count->time_ns - MAX(count->stalled_ns, 0) <= process->probed_until_ns;
}

bool shift_by_counts(const struct seat *seat, int64_t *shift)
{
	const struct entry *entries = seat->entries.items;
	int64_t least = 0, most = INT64_MAX, probed_ns = seat->process->probed_from_ns;

	*shift = seat->least_lead;
	if (seat->process->resumed_ns != UNKNOWN)
		return false;
	if (seat->has_lead && seat->least_lead == seat->most_lead)
		return true;
	vector_for_each(&seat->counts, count) {
		size_t surely = launched_by(seat, count->time_ns - READING_SLACK_NS);
		size_t maybe = launched_by(seat, count->time_ns + READING_SLACK_NS);

		if (surely)
			most = MIN(most, count->launched - entries[surely - 1].position - 1);
		else if (probed_ns != UNKNOWN && count->time_ns >= probed_ns)
			most = MIN(most, count->launched);
		if (maybe < seat->entries.count)
			least = MAX(least, count->launched - entries[maybe].position);
		else if (is_covered(seat, count))
			least = MAX(least, count->launched - entries[maybe - 1].position - 1);
	}
	*shift = least;
	return least == most;
}

struct trial {
	int64_t shift;
	size_t theirs, ours; /* the next pair */
	bool is_over, is_refuted;
	size_t pairs;
	size_t supports; /* pairs that had to overlap, and did */

	double low_ns, high_ns; /* the offsets that are still possible */
	double at_ns;

	/* How much the difference between the two ends changes from pair to pair, in bits. */
	bool has_lag;
	double lag_ns;
	double changes, bits, squares;
};

struct contest {
	const struct seat *known, *seat;
	double error_ns; /* of the clocks, or UNKNOWN */
	VECTOR(struct trial) trials;
	int64_t work_left;
};

static void note_lag(struct trial *trial, double lag_ns)
{
	if (trial->has_lag) {
		int bits = ilogb(fabs(lag_ns - trial->lag_ns) + 1);

		trial->changes++;
		trial->bits += bits;
		trial->squares += bits * bits;
	}
	trial->has_lag = true;
	trial->lag_ns = lag_ns;
}

static bool is_stuck(const struct entry *entry)
{
	return (entry->unfinished || entry->failed) && !entry->partial && !entry->is_request &&
	       strcmp(entry->timing, TIMING_LAUNCH) != 0;
}

static void try_times(const struct contest *contest, struct trial *trial,
		      const struct entry *theirs, const struct entry *ours)
{
	const struct ledger_trace *there = contest->known->process->trace;
	const struct ledger_trace *here = contest->seat->process->trace;
	bool they_close = entry_closes(theirs), we_close = entry_closes(ours);
	double start_ns = ledger_time(here, ours->start_ns);
	double end_ns = ledger_time(here, ours->end_ns);
	double their_end_ns = ledger_time(there, theirs->end_ns);

	if (!they_close && !we_close)
		return;
	if (contest->error_ns == UNKNOWN) {
		double drifted_ns = MOST_DRIFT * fabs(end_ns - trial->at_ns);

		trial->low_ns -= drifted_ns;
		trial->high_ns += drifted_ns;
		trial->at_ns = end_ns;
	}

	double slack_ns = contest->error_ns == UNKNOWN ? MOST_DRIFT * (end_ns - start_ns) : 0;

	if (they_close && entry_opens(ours))
		trial->high_ns = MIN(trial->high_ns, their_end_ns - start_ns + slack_ns);
	if (we_close && entry_opens(theirs))
		trial->low_ns = MAX(trial->low_ns, ledger_time(there, theirs->start_ns) - end_ns);
	trial->is_refuted = trial->low_ns > trial->high_ns;
	if (contest->error_ns != UNKNOWN) {
		trial->low_ns = -contest->error_ns;
		trial->high_ns = contest->error_ns;
	}
	if (!trial->is_refuted && they_close && we_close) {
		trial->supports++;
		note_lag(trial, their_end_ns - end_ns);
	}
}

static void advance(struct contest *contest, struct trial *trial, size_t pairs)
{
	while (!trial->is_over && trial->pairs < pairs) {
		const struct entry *theirs = &contest->known->entries.items[trial->theirs];
		const struct entry *ours = &contest->seat->entries.items[trial->ours];
		int order = COMPARE(theirs->position, ours->position + trial->shift);

		contest->work_left--;
		trial->theirs += order <= 0;
		trial->ours += order >= 0;
		trial->is_over = trial->theirs == contest->known->entries.count ||
				 trial->ours == contest->seat->entries.count;
		if (order)
			continue;
		/* Two ranks that never got past their first wait for each other, or for a third. */
		if (trial->theirs == 1 && trial->ours == 1 && !ours->position && is_stuck(theirs) &&
		    is_stuck(ours)) {
			trial->supports++;
		} else if (entries_agree(theirs, ours)) {
			try_times(contest, trial, theirs, ours);
		} else {
			trial->is_over = true;
			break;
		}
		trial->is_over |= trial->is_refuted;
		trial->pairs += !trial->is_refuted;
	}
}

static double mean_bits(const struct trial *trial)
{
	return trial->bits / trial->changes;
}

static double variance_of_mean(const struct trial *trial)
{
	/* That of the logarithm of a normal variable, for a sample that is alike by chance. */
	const double least = 2.5;

	return MAX(trial->squares / trial->changes - pow(mean_bits(trial), 2), least) /
	       trial->changes;
}

static bool follows_more_closely(const struct trial *trial, const struct trial *rival)
{
	return trial->changes && rival->changes &&
	       mean_bits(rival) - mean_bits(trial) >
		       STANDARD_ERRORS * sqrt(variance_of_mean(trial) + variance_of_mean(rival));
}

static bool beats(const struct contest *contest, const struct trial *trial,
		  const struct trial *rival)
{
	bool are_related = contest->error_ns != UNKNOWN;

	if (rival->is_over && FAR_FEWER * rival->pairs <= trial->pairs)
		return true;
	/* One that was refuted only after a long run may be right, with one bad time in it. */
	if (rival->is_refuted && (are_related || trial->pairs >= LONG_RUN))
		return rival->pairs <= FAR_FEWER * trial->pairs;
	if (are_related && rival->is_over && !rival->supports && trial->supports &&
	    rival->pairs <= trial->pairs)
		return true;
	return contest->error_ns && follows_more_closely(trial, rival);
}

static bool has_evidence(const struct contest *contest, const struct trial *trial)
{
	return !trial->is_refuted &&
	       (trial->pairs >= ENOUGH_PAIRS || (contest->error_ns != UNKNOWN && trial->supports));
}

/* The least that it can be said to follow the gaps, so that a short run does not lead by luck. */
static double looseness(const struct trial *trial)
{
	return trial->changes ? mean_bits(trial) + STANDARD_ERRORS * sqrt(variance_of_mean(trial))
			      : INFINITY;
}

static struct trial *find_leader(const struct contest *contest)
{
	struct trial *leader = NULL;

	vector_for_each(&contest->trials, trial)
		if (has_evidence(contest, trial) &&
		    (!leader ||
		     ((contest->error_ns ? COMPARE(looseness(leader), looseness(trial)) : 0)
			      ?: COMPARE(trial->pairs, leader->pairs)) > 0))
			leader = trial;
	return leader;
}

static void enter(struct contest *contest, size_t theirs, size_t ours)
{
	const struct entry *entry = &contest->seat->entries.items[ours];
	double room_ns = contest->error_ns == UNKNOWN ? MOST_WALL_ERROR_NS : contest->error_ns;
	struct trial trial = {
		.shift = contest->known->entries.items[theirs].position - entry->position,
		.theirs = theirs,
		.ours = ours,
		.low_ns = -room_ns,
		.high_ns = room_ns,
		.at_ns = ledger_time(contest->seat->process->trace, entry->end_ns),
	};

	advance(contest, &trial, FIRST_ROUND_PAIRS);
	if (trial.pairs)
		vector_push(&contest->trials, trial);
}

/* Only what the leader has not yet beaten is taken further. */
static const struct trial *find_winner(struct contest *contest)
{
	for (size_t pairs = 2 * (size_t)FIRST_ROUND_PAIRS;; pairs = MIN(2 * pairs, SIZE_MAX / 4)) {
		struct trial *leader = find_leader(contest);
		bool has_rival = false, moved = false;

		if (!leader)
			return NULL;
		advance(contest, leader, SIZE_MAX);
		contest->work_left -= contest->trials.count;
		if (leader->is_refuted && contest->work_left > 0)
			continue;
		vector_for_each(&contest->trials, rival) {
			if (rival == leader || beats(contest, leader, rival))
				continue;
			has_rival = true;
			if (rival->is_over || contest->work_left <= 0)
				continue;
			advance(contest, rival, pairs);
			moved = true;
		}
		if (!moved)
			return has_rival || leader->is_refuted ? NULL : leader;
	}
}

bool shift_by_pattern(const struct seat *known, const struct seat *seat, int64_t *shift)
{
	struct contest contest = { known, seat,
				   .error_ns = ledger_error_ns(known->process->trace,
							       seat->process->trace) };

	for (size_t theirs = 0; theirs < known->entries.count; theirs++)
		enter(&contest, theirs, 0);
	for (size_t ours = 1; ours < seat->entries.count; ours++)
		enter(&contest, 0, ours);
	contest.work_left = WORK_FOR_AN_ENTRY * (known->entries.count + seat->entries.count) +
			    (contest.error_ns ? WORK_ACROSS_CLOCKS : 0);

	const struct trial *winner = find_winner(&contest);

	if (winner)
		*shift = winner->shift;
	free(contest.trials.items);
	return winner;
}
