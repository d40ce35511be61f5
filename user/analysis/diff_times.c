/* Times are compared as logarithms, so that a change and its noise are both ratios. */
#include <math.h>
#include <string.h>

#include "analysis/diff_lines.h"

/* Without batches, calls are taken to be worth no more independent samples than these would be. */
enum { MOST_ROUGH_SAMPLES = 10 };

/* The entries of a line that have one timing. */
struct group {
	const struct diff_entry *first, *end;
};

/* A mean time in one run. Its error is not known unless it has several samples. */
struct estimate {
	double ns, error_ns, samples;
};

static const char *timing_of(const struct diff_entry *entry)
{
	return entry->row->kind.words[SPAN_TIMING];
}

static bool is_same_run(const struct diff_entry *a, const struct diff_entry *b)
{
	return a->side == b->side && a->run == b->run;
}

static bool is_timed(const struct diff_entry *entry)
{
	return entry->row->timed && entry->row->time_ns &&
	       strcmp(timing_of(entry), TIMING_LAUNCH) != 0;
}

/* An early summary has none, and those of rows that were matched as one cannot be joined. */
static bool has_batches(struct group group)
{
	for (const struct diff_entry *entry = group.first; entry < group.end; entry++)
		if (is_timed(entry) && (!entry->row->batches || !entry->row->steady_ns ||
					(entry > group.first && is_same_run(entry - 1, entry)) ||
					(entry + 1 < group.end && is_same_run(entry, entry + 1))))
			return false;
	return true;
}

static struct estimate rough_estimate(struct group run)
{
	double timed = 0, sum = 0, squares = 0;

	for (const struct diff_entry *entry = run.first; entry < run.end; entry++) {
		const struct diff_row *row = entry->row;

		if (!is_timed(entry))
			continue;
		timed += row->timed;
		sum += row->time_ns;
		squares +=
			row->timed * pow(row->deviation_ns, 2) + pow(row->time_ns, 2) / row->timed;
	}
	if (!timed)
		return (struct estimate){ 0 };

	double mean = sum / timed, variance = MAX(squares / timed - mean * mean, 0);
	double samples = MIN(floor(timed / MAX(run.first->key.kind.nranks, 1)), MOST_ROUGH_SAMPLES);

	return (struct estimate){ mean, sqrt(variance / MAX(samples - 1, 1)), samples };
}

static struct estimate steady_estimate(const struct diff_entry *entry)
{
	const struct diff_row *row = entry->row;

	return is_timed(entry) ? (struct estimate){ row->steady_ns, row->error_ns, row->batches }
			       : (struct estimate){ 0 };
}

/* What the runs of one side say of the logarithm of a time. */
struct side_times {
	struct run_sample runs;
	double variance, variance_of_variance; /* within runs, summed, as Welch combines them */
	bool lacks_errors;
};

static void gather(struct group group, struct side_times sides[DIFF_SIDES])
{
	bool batched = has_batches(group);

	for (struct group run = { group.first, group.first }; run.first < group.end;
	     run.first = run.end) {
		while (run.end < group.end && is_same_run(run.first, run.end))
			run.end++;

		struct estimate time = batched ? steady_estimate(run.first) : rough_estimate(run);
		struct side_times *side = &sides[run.first->side];

		if (!time.ns)
			continue;
		run_sample_add(&side->runs, log(time.ns));
		side->lacks_errors |= time.samples < 2;
		side->variance += pow(time.error_ns / time.ns, 2);
		side->variance_of_variance +=
			pow(time.error_ns / time.ns, 4) / MAX(time.samples - 1, 1);
	}
}

static double noise_within_runs(const struct side_times sides[DIFF_SIDES], double risk)
{
	double variance = 0, variance_of_variance = 0;

	for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
		variance += sides[side].variance / pow(sides[side].runs.count, 2);
		variance_of_variance +=
			sides[side].variance_of_variance / pow(sides[side].runs.count, 4);
	}
	if (!variance_of_variance)
		return 0;
	return noise_student_t(variance * variance / variance_of_variance, risk) * sqrt(variance);
}

static enum time_outcome outcome_of(const struct diff_time *time, double fail_on)
{
	/* Logarithms must not round a change of exactly --fail-on up past it. */
	double limit = fail_on + 1e-9;

	if (time->change > limit && time->low > 0)
		return TIME_SLOWER;
	if (time->change < -limit && time->high < 0)
		return TIME_FASTER;
	return time->high > limit && time->low <= 0 ? TIME_NOISY : TIME_SAME;
}

static void compare_group(struct diff *diff, struct group group, double risk)
{
	struct side_times sides[DIFF_SIDES] = { 0 };
	struct diff_time time = { group.first->key, .outcome = TIME_TOO_FEW };

	gather(group, sides);

	const struct run_sample *base = &sides[DIFF_BASE].runs, *new = &sides[DIFF_NEW].runs;
	bool has_errors = !sides[DIFF_BASE].lacks_errors && !sides[DIFF_NEW].lacks_errors;
	/* A few runs can agree by luck, so the noise within them is a floor. */
	double noise = fmax(noise_between_runs(base, new, risk),
			    has_errors ? noise_within_runs(sides, risk) : 0);
	double distance = new->mean - base->mean;

	memcpy(time.key.kind.words[SPAN_TIMING], timing_of(group.first), WORD_BYTES);
	time.ns[DIFF_BASE] = exp(base->mean);
	time.ns[DIFF_NEW] = exp(new->mean);
	time.change = expm1(distance);
	if (has_errors || base->count + new->count > 2) {
		time.low = expm1(distance - noise);
		time.high = MIN(expm1(distance + noise), 1e30);
		time.outcome = outcome_of(&time, diff->fail_on);
	}
	diff->regressions += time.outcome == TIME_SLOWER;
	diff->unjudged += diff_time_is_unjudged(&time);
	vector_push(&diff->times, time);
}

typedef VECTOR(struct group) group_list;

/* Adds each timing that both sides have times of. Returns which sides have any, as bits. */
static unsigned find_groups(const struct diff_line *line, group_list *groups)
{
	const struct diff_entry *end = line->entries + line->count;
	unsigned timed_sides = 0;

	for (struct group group = { line->entries, line->entries }; group.first < end;
	     group.first = group.end) {
		unsigned sides = 0;

		for (; group.end < end && !strcmp(timing_of(group.first), timing_of(group.end));
		     group.end++)
			sides |= is_timed(group.end) << group.end->side;
		if (sides == (1 << DIFF_BASE | 1 << DIFF_NEW))
			vector_push(groups, group);
		timed_sides |= sides;
	}
	return timed_sides;
}

static void note_untimed(struct diff *diff, size_t count, size_t shared, const char *reason)
{
	if (count && count == shared)
		vector_push(&diff->notes, diff_format("Compared by pattern only: %s.", reason));
	else if (count)
		vector_push(
			&diff->notes,
			diff_format("Compared by pattern only, for %zu of %zu kinds of call: %s.",
				    count, shared, reason));
}

void diff_compare_times(struct diff *diff, const diff_lines *lines)
{
	static const char *const reasons[] = {
		"only launches were seen, not how long the calls ran",
		"NEW has only launches, not how long the calls ran",
		"BASE has only launches, not how long the calls ran",
		"BASE and NEW differ in `timing`, so their times measure different things",
	};
	size_t untimed[ARRAY_SIZE(reasons)] = { 0 }, shared = 0;
	group_list groups = { 0 };

	vector_for_each(lines, line) {
		size_t before = groups.count;

		if (!line->on_side[DIFF_BASE] || !line->on_side[DIFF_NEW] || line->resized)
			continue;

		unsigned timed_sides = find_groups(line, &groups);

		untimed[timed_sides] += groups.count == before;
		shared++;
	}
	for (size_t i = 0; i < ARRAY_SIZE(reasons); i++)
		note_untimed(diff, untimed[i], shared, reasons[i]);
	vector_for_each(&groups, group)
		compare_group(diff, *group, NOISE_RISK / groups.count);
	if (groups.count && diff->runs[DIFF_BASE].count + diff->runs[DIFF_NEW].count == 2)
		vector_push(
			&diff->notes,
			diff_format("One run a side shows only the noise within a run. If times "
				    "vary between runs, give a directory of several."));
	free(groups.items);
}
