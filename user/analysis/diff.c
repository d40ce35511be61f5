#include "analysis/diff.h"

#include <string.h>

#include "analysis/diff_lines.h"

typedef VECTOR(struct diff_entry) entry_list;

/* What one build or launcher shows and another may not. */
enum attribute { MEMBERS, DTYPE, ALGO, PROTO, CHANNELS, ATTRIBUTES };

static const char *const attribute_names[] = { "world ranks", "type", "algo", "proto", "channels" };

struct library_key {
	char name[WORD_BYTES];
};

struct library_seen {
	const struct diff_run *latest;
	unsigned shown_in_latest;
	size_t runs, runs_showing[ATTRIBUTES];
	bool noted;
};

static unsigned attributes_of(const struct diff_row *row)
{
	const struct summary_kind *kind = &row->kind;

	return !!row->members << MEMBERS | !!*kind->words[SPAN_DTYPE] << DTYPE |
	       !!*kind->words[SPAN_ALGO] << ALGO | !!*kind->words[SPAN_PROTO] << PROTO |
	       (kind->channels != UNKNOWN) << CHANNELS;
}

static struct library_seen *library_of(struct table *libraries, const struct diff_row *row)
{
	return table_obtain(libraries, row->kind.words[SPAN_LIB], sizeof(struct library_seen));
}

static void survey(struct table *libraries, const struct diff_run *run)
{
	vector_for_each(&run->rows, row) {
		struct library_seen *library = library_of(libraries, row);

		if (library->latest != run) {
			library->latest = run;
			library->shown_in_latest = 0;
			library->runs++;
		}
		for (enum attribute i = 0; i < ATTRIBUTES; i++)
			library->runs_showing[i] +=
				(attributes_of(row) & ~library->shown_in_latest) >> i & 1;
		library->shown_in_latest |= attributes_of(row);
	}
}

static void erase(struct diff_key *key, enum attribute attribute)
{
	static const enum span_word words[] = {
		[DTYPE] = SPAN_DTYPE, [ALGO] = SPAN_ALGO, [PROTO] = SPAN_PROTO
	};

	if (attribute == MEMBERS)
		key->members = NULL;
	else if (attribute == CHANNELS)
		key->kind.channels = UNKNOWN;
	else
		memset(key->kind.words[words[attribute]], 0, WORD_BYTES);
}

/* What a run does not show for any call of a library is unknown there, not different. */
static struct diff_key key_of(struct diff *diff, struct library_seen *library,
			      const struct diff_row *row)
{
	struct diff_key key = { row->kind, row->members };
	struct error erased = { "" };

	memset(key.kind.words[SPAN_TIMING], 0, WORD_BYTES);
	for (enum attribute i = 0; i < ATTRIBUTES; i++)
		if (library->runs_showing[i] && library->runs_showing[i] < library->runs) {
			erase(&key, i);
			fail(&erased, "%s%s%s", erased.text, *erased.text ? ", " : "",
			     attribute_names[i]);
		}
	if (*erased.text && !library->noted)
		vector_push(&diff->notes,
			    diff_format("Not compared for %s, as only some runs show them: %s.",
					row->kind.words[SPAN_LIB], erased.text));
	library->noted = true;
	return key;
}

static int compare_keys(const struct diff_key *a, const struct diff_key *b)
{
	return summary_kind_compare(&a->kind, a->members, &b->kind, b->members);
}

static int compare_entries(const void *left, const void *right)
{
	const struct diff_entry *a = left, *b = right;

	return compare_keys(&a->key, &b->key)
		       ?: strcmp(a->row->kind.words[SPAN_TIMING], b->row->kind.words[SPAN_TIMING])
		       ?: COMPARE(a->side, b->side)
		       ?: COMPARE(a->run, b->run);
}

static void match_rows(struct diff *diff, entry_list *entries, diff_lines *lines)
{
	struct table libraries = TABLE_OF(struct library_key);
	struct diff_line *line = NULL;

	for (enum diff_side side = 0; side < DIFF_SIDES; side++)
		vector_for_each(&diff->runs[side], run)
			survey(&libraries, run);
	for (enum diff_side side = 0; side < DIFF_SIDES; side++)
		vector_for_each(&diff->runs[side], run)
			vector_for_each(&run->rows, row)
				vector_push(entries,
					    { key_of(diff, library_of(&libraries, row), row), row,
					      side, run - diff->runs[side].items });
	table_clear(&libraries, free);
	vector_sort(entries, compare_entries);
	vector_for_each(entries, entry) {
		if (!line || compare_keys(&line->entries->key, &entry->key))
			line = vector_push(lines, { .entries = entry });
		line->count++;
		line->on_side[entry->side] = true;
	}
}

static void note_runs(struct diff *diff)
{
	const struct diff_run *early = NULL, *warned = NULL, *window = NULL, *sampled = NULL;

	for (enum diff_side side = 0; side < DIFF_SIDES; side++)
		vector_for_each(&diff->runs[side], run) {
			early = early ?: run->early ? run : NULL;
			warned = warned ?: run->warnings ? run : NULL;
			sampled = sampled ?: run->gaps ? run : NULL;
			window = window ?: run->whole || run->early ? NULL : run;
		}
	diff->exact = !early && !window;
	if (window)
		vector_push(&diff->notes,
			    diff_format("Counts were compared as proportions, as %s does not cover "
					"its job from start to exit.",
					window->name));
	if (sampled)
		vector_push(&diff->notes, diff_format("%s was taken under a budget, so a call that "
						      "it lacks is not counted as a change.",
						      sampled->name));
	if (early)
		vector_push(&diff->notes,
			    diff_format("%s is from an earlier commbpf, so counts were compared as "
					"proportions and the noise is a rougher estimate.",
					early->name));
	if (warned)
		vector_push(&diff->notes,
			    diff_format("%s has warnings of what it leaves out; `commbpf report` "
					"on its trace shows the first.",
					warned->name));
}

/* Between whole runs that would be a change, but windows can fall on different phases of a job. */
static void reject_if_nothing_is_shared(struct diff *diff, const diff_lines *lines)
{
	vector_for_each(lines, line)
		if (line->on_side[DIFF_BASE] && line->on_side[DIFF_NEW])
			return;
	for (enum diff_side side = 0; side < DIFF_SIDES; side++)
		vector_for_each(&diff->runs[side], run)
			if (run->gaps)
				diff_run_reject(run,
						"its windows have no call in common with the other "
						"side; capture for longer, or without --budget");
}

static bool has_problem(const struct diff *diff)
{
	for (enum diff_side side = 0; side < DIFF_SIDES; side++)
		vector_for_each(&diff->runs[side], run)
			if (run->problem)
				return true;
	return false;
}

static void compare_lines(struct diff *diff, diff_lines *lines)
{
	note_runs(diff);
	diff_compare_pattern(diff, lines);
	if (diff->pattern_only)
		vector_push(&diff->notes,
			    diff_format("Compared by pattern only, as --pattern-only asks."));
	else
		diff_compare_times(diff, lines);
	diff->verdict = diff->regressions     ? DIFF_REGRESSION
			: diff->changes.count ? DIFF_CHANGED
					      : DIFF_SAME;
}

void diff_compare(struct diff *diff)
{
	entry_list entries = { 0 };
	diff_lines lines = { 0 };

	diff->verdict = DIFF_UNUSABLE;
	if (has_problem(diff))
		return;
	match_rows(diff, &entries, &lines);
	reject_if_nothing_is_shared(diff, &lines);
	if (!has_problem(diff))
		compare_lines(diff, &lines);
	free(lines.items);
	free(entries.items);
}

void diff_free(struct diff *diff)
{
	for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
		diff_runs_free(&diff->runs[side]);
		free(diff->paths[side]);
	}
	vector_for_each(&diff->notes, note)
		free(*note);
	free(diff->notes.items);
	free(diff->changes.items);
	free(diff->doubts.items);
	free(diff->times.items);
}
