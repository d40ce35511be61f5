#include "formats/diff_words.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "formats/units.h"
#include "util/text.h"

enum { LONGEST_MEMBERS = 40 };

const char *const diff_side_names[] = { "BASE", "NEW" };
const char *const diff_verdict_names[] = { "same", "changed", "regression", "unusable" };

const char diff_doubts_title[] = "On one side only, but too rare to tell from chance";
const char diff_times_title[] = "Time of a call; the intervals hold together with 95% confidence";

const struct grid_column diff_time_columns[] = {
	{ "call", false },  { "timing", false },   { "base", true },	{ "new", true },
	{ "change", true }, { "interval", false }, { "result", false },
};

PRINTF_LIKE(2) static void add(struct phrase *phrase, const char *format, ...)
{
	size_t used = strlen(phrase->text);
	va_list values;

	va_start(values, format);
	vsnprintf(phrase->text + used, sizeof(phrase->text) - used, format, values);
	va_end(values);
	/* The cut can fall within a character. */
	text_clean(phrase->text + used);
}

static const char *plural(double count)
{
	return count == 1 ? "" : "s";
}

struct phrase diff_headline(const struct diff *diff)
{
	struct phrase phrase = { "" };
	size_t changes = diff->changes.count, unjudged = diff->unjudged;

	add(&phrase, "%s: ", diff_verdict_names[diff->verdict]);
	if (diff->verdict == DIFF_UNUSABLE) {
		add(&phrase, "nothing was compared");
		return phrase;
	}
	if (diff->regressions)
		add(&phrase, "%zu time%s worse by more than %g%%, ", diff->regressions,
		    diff->regressions == 1 ? " is" : "s are", 100 * diff->fail_on);
	if (changes)
		add(&phrase, "%zu change%s of pattern", changes, plural(changes));
	else
		add(&phrase, "no change of pattern");
	if (!diff->times.count)
		add(&phrase, "; no times were compared");
	else if (!diff->regressions)
		add(&phrase, ", no regression of more than %g%%", 100 * diff->fail_on);
	if (unjudged)
		add(&phrase, "; %zu of %zu times cannot be judged", unjudged, diff->times.count);
	return phrase;
}

struct phrase diff_side_phrase(const struct diff *diff, enum diff_side side)
{
	struct phrase phrase = { "" };
	size_t runs = diff->runs[side].count;
	double calls = 0;

	vector_for_each(&diff->runs[side], run)
		calls += diff_run_calls(run);
	add(&phrase, "%s: %zu run%s, %.0f call%s", diff->paths[side], runs, plural(runs), calls,
	    plural(calls));
	return phrase;
}

struct phrase diff_problem_phrase(const struct diff_run *run)
{
	struct phrase phrase = { "" };

	add(&phrase, "%s: %s", run->name, run->problem);
	return phrase;
}

enum part { RANKS, SIZE, TYPE, ALGO, PROTO, CHANNELS, PARTS };

static const char *const part_names[] = { "ranks", "size", "type", "algo", "proto", "channels" };

/* "" if it is not known. */
static struct phrase part_of(const struct diff_key *key, enum part part)
{
	static const enum span_word words[] = {
		[TYPE] = SPAN_DTYPE, [ALGO] = SPAN_ALGO, [PROTO] = SPAN_PROTO
	};
	const struct summary_kind *kind = &key->kind;
	struct phrase phrase = { "" };

	if (part == RANKS && key->members)
		add(&phrase, "%s", key->members);
	else if (part == RANKS && kind->nranks != UNKNOWN)
		add(&phrase, "n=%" PRId64, kind->nranks);
	else if (part == SIZE && kind->size_class != UNKNOWN)
		add(&phrase, "%s",
		    units_bytes(kind->size_class < 0 ? 0 : exp2(kind->size_class)).text);
	else if (part == CHANNELS && kind->channels != UNKNOWN)
		add(&phrase, "%" PRId64, kind->channels);
	else if (part >= TYPE && part <= PROTO)
		add(&phrase, "%s", kind->words[words[part]]);
	return phrase;
}

/* `left_out` has a bit for each part. */
static struct phrase describe(const struct diff_key *key, unsigned left_out)
{
	struct phrase phrase = { "" };
	const char *lib = key->kind.words[SPAN_LIB], *separator = ", ";

	add(&phrase, "%s%s%s", lib, *lib ? " " : "", key->kind.words[SPAN_OP]);
	for (enum part part = 0; part < PARTS; part++) {
		struct phrase value = part_of(key, part);

		if (!*value.text || left_out >> part & 1)
			continue;
		add(&phrase, "%s%s%.*s%s%s", separator, part == RANKS ? "ranks " : "",
		    LONGEST_MEMBERS, value.text, strlen(value.text) > LONGEST_MEMBERS ? "..." : "",
		    part == CHANNELS ? " ch" : "");
		separator = part == RANKS ? ", " : " ";
	}
	return phrase;
}

struct phrase diff_key_phrase(const struct diff_key *key)
{
	return describe(key, 0);
}

/* "40", or "40 to 42" if the runs differ. */
static void add_range(struct phrase *phrase, const struct run_sample *sample)
{
	add(phrase, "%.0f", sample->least);
	if (sample->most != sample->least)
		add(phrase, " to %.0f", sample->most);
}

static void add_ranges(struct phrase *phrase, const char *name, const struct run_sample *base,
		       const struct run_sample *new)
{
	add(phrase, "%s ", name);
	add_range(phrase, base);
	add(phrase, " -> ");
	add_range(phrase, new);
}

static void add_sizes(struct phrase *phrase, double base, double new)
{
	struct quantity before = units_bytes(base), after = units_bytes(new);
	int decimals = fabs(new - base) < 1 ? 4 : 0;

	/* Three digits do not show a smaller change. */
	if (fabs(new - base) > 0.02 * base && strcmp(before.text, after.text) != 0)
		add(phrase, "%s -> %s", before.text, after.text);
	else
		add(phrase, "%.*f B -> %.*f B", decimals, base, decimals, new);
}

static struct phrase describe_replacement(const struct diff *diff, const struct diff_usage *base,
					  const struct diff_usage *new)
{
	struct phrase details = { "" };
	unsigned changed = 0;

	for (enum part part = 0; part < PARTS; part++) {
		struct phrase before = part_of(&base->key, part), after = part_of(&new->key, part);

		if (strcmp(before.text, after.text) == 0)
			continue;
		add(&details, "%s%s ", changed ? ", " : "", part_names[part]);
		if (part == SIZE && base->size.count && new->size.count)
			add_sizes(&details, base->size.mean, new->size.mean);
		else
			add(&details, "%.200s -> %.200s", *before.text ? before.text : "unknown",
			    *after.text ? after.text : "unknown");
		changed |= 1u << part;
	}
	if (!(changed >> SIZE & 1) && diff->exact && base->size.count && new->size.count &&
	    base->size.mean != new->size.mean) {
		add(&details, ", mean size ");
		add_sizes(&details, base->size.mean, new->size.mean);
	}
	if (diff->exact && base->calls.mean != new->calls.mean)
		add_ranges(&details, ", calls", &base->calls, &new->calls);

	struct phrase phrase = describe(&base->key, changed);

	add(&phrase, ": %s", details.text);
	return phrase;
}

static void add_loner(struct phrase *phrase, const struct diff *diff,
		      const struct diff_change *change)
{
	enum diff_side side = change->kind == CHANGE_ADDED ? DIFF_NEW : DIFF_BASE;
	const struct diff_usage *usage = &change->sides[side];

	add(phrase, "%s, ", side == DIFF_NEW ? "added" : "removed");
	add_range(phrase, &usage->calls);
	add(phrase, " call%s", plural(usage->calls.most));
	if (!diff->exact)
		add(phrase, " (%.3g%% of all)", 100 * usage->share.mean);
}

struct phrase diff_change_phrase(const struct diff *diff, const struct diff_change *change)
{
	const struct diff_usage *base = &change->sides[DIFF_BASE], *new = &change->sides[DIFF_NEW];
	struct phrase phrase = describe(&base->key, (change->kind == CHANGE_SIZE) << SIZE);

	add(&phrase, ": ");
	switch (change->kind) {
	case CHANGE_REPLACED:
		return describe_replacement(diff, base, new);
	case CHANGE_ADDED:
	case CHANGE_REMOVED:
		add_loner(&phrase, diff, change);
		break;
	case CHANGE_COUNT:
		if (diff->exact)
			add_ranges(&phrase, "calls", &base->calls, &new->calls);
		else
			add(&phrase, "share of calls %.3g%% -> %.3g%%", 100 * base->share.mean,
			    100 * new->share.mean);
		break;
	case CHANGE_SIZE:
		if (base->size.mean == new->size.mean) {
			add(&phrase, "other sizes, with the same mean of %s",
			    units_bytes(base->size.mean).text);
			break;
		}
		add(&phrase, "mean size ");
		add_sizes(&phrase, base->size.mean, new->size.mean);
		break;
	case CHANGE_FAILED:
		add_ranges(&phrase, "failed calls", &base->failed, &new->failed);
		break;
	case CHANGE_UNFINISHED:
		add_ranges(&phrase, "unfinished calls", &base->unfinished, &new->unfinished);
		break;
	}
	return phrase;
}

const char *diff_changes_title(const struct diff *diff)
{
	return diff->exact ? "Changes of pattern; calls are summed over ranks"
			   : "Changes of pattern, in proportions";
}

static void add_percent(struct phrase *phrase, double fraction)
{
	if (fraction < 1e4)
		add(phrase, "%+.1f%%", fabs(fraction) < 0.0005 ? 0 : 100 * fraction);
	else
		add(phrase, "over +1000000%%");
}

enum column { CALL, TIMING, BASE, NEW_TIME, CHANGE, INTERVAL, RESULT };

struct phrase diff_time_cell(const struct diff_time *time, size_t column)
{
	static const char *const outcomes[] = {
		[TIME_SAME] = "ok",
		[TIME_FASTER] = "faster",
		[TIME_SLOWER] = "REGRESSION",
		[TIME_NOISY] = "too noisy",
		[TIME_TOO_FEW] = "too few calls",
	};
	struct phrase phrase = { "" };

	if (column == CALL) {
		phrase = diff_key_phrase(&time->key);
	} else if (column == TIMING) {
		add(&phrase, "%s", time->key.kind.words[SPAN_TIMING]);
	} else if (column == BASE || column == NEW_TIME) {
		add(&phrase, "%s", units_time(time->ns[column - BASE]).text);
	} else if (column == CHANGE) {
		add_percent(&phrase, time->change);
	} else if (column == INTERVAL && time->outcome != TIME_TOO_FEW) {
		add_percent(&phrase, time->low);
		add(&phrase, " to ");
		add_percent(&phrase, time->high);
	} else if (column == RESULT) {
		add(&phrase, "%s", outcomes[time->outcome]);
	}
	return phrase;
}

struct phrase diff_time_phrase(const struct diff_time *time)
{
	struct phrase phrase = diff_key_phrase(&time->key);

	add(&phrase, ": %s -> %s, %s", diff_time_cell(time, BASE).text,
	    diff_time_cell(time, NEW_TIME).text, diff_time_cell(time, CHANGE).text);
	if (time->outcome != TIME_TOO_FEW)
		add(&phrase, " (95%% interval %s)", diff_time_cell(time, INTERVAL).text);
	if (diff_time_is_unjudged(time))
		add(&phrase, ", %s to judge", diff_time_cell(time, RESULT).text);
	return phrase;
}

size_t *diff_time_order(const struct diff *diff)
{
	static const enum time_outcome worst_first[] = { TIME_SLOWER, TIME_NOISY, TIME_FASTER,
							 TIME_SAME, TIME_TOO_FEW };
	size_t *order = must(calloc(diff->times.count + 1, sizeof(*order))), count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(worst_first); i++)
		vector_for_each(&diff->times, time)
			if (time->outcome == worst_first[i])
				order[count++] = time - diff->times.items;
	return order;
}
