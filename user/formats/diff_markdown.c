/* GitHub's and GitLab's Markdown. */
#include <string.h>

#include "formats/diff_formats.h"
#include "formats/diff_words.h"

/* A comment or a job's summary has a size limit, so each list is cut here. */
enum { MOST_ITEMS = 100 };

/* For our own words, numbers and identifiers. */
static void put_text(const char *text, FILE *out)
{
	for (; *text; text++)
		fprintf(out, "%s%c", strchr("\\`*_[]<|~&$", *text) ? "\\" : "", *text);
}

/* For what holds a path. Only in code do links, @mentions and :emoji: stay text. */
static void put_code(const char *text, FILE *out)
{
	size_t fence = 1;

	for (const char *at = text; *at; at++)
		fence = MAX(fence, strspn(at, "`") + 1);
	for (size_t i = 0; i < fence; i++)
		fputc('`', out);
	fprintf(out, " %s ", text);
	for (size_t i = 0; i < fence; i++)
		fputc('`', out);
}

static void put_rest(size_t count, FILE *out)
{
	if (count > MOST_ITEMS)
		fprintf(out, "\nAnd %zu more.\n", count - MOST_ITEMS);
}

static void put_changes(const struct diff *diff, const char *title,
			const struct diff_change *changes, size_t count, FILE *out)
{
	if (count)
		fprintf(out, "\n%s:\n\n", title);
	for (size_t i = 0; i < MIN(count, MOST_ITEMS); i++) {
		fputs("- ", out);
		put_text(diff_change_phrase(diff, &changes[i]).text, out);
		fputc('\n', out);
	}
	put_rest(count, out);
}

static void put_times(const struct diff *diff, FILE *out)
{
	size_t *order = diff_time_order(diff);

	fprintf(out, "\n%s:\n\n|", diff_times_title);
	for (size_t column = 0; column < DIFF_TIME_COLUMNS; column++)
		fprintf(out, " %s |", diff_time_columns[column].title);
	fputs("\n|", out);
	for (size_t column = 0; column < DIFF_TIME_COLUMNS; column++)
		fputs(diff_time_columns[column].right_aligned ? "--:|" : "---|", out);
	for (size_t i = 0; i < MIN(diff->times.count, MOST_ITEMS); i++) {
		fputs("\n|", out);
		for (size_t column = 0; column < DIFF_TIME_COLUMNS; column++) {
			fputc(' ', out);
			put_text(diff_time_cell(&diff->times.items[order[i]], column).text, out);
			fputs(" |", out);
		}
	}
	fputc('\n', out);
	put_rest(diff->times.count, out);
	free(order);
}

static void put_item(const char *label, const char *text, FILE *out)
{
	fprintf(out, "- %s: ", label);
	put_code(text, out);
	fputc('\n', out);
}

void diff_print_markdown(const struct diff *diff, FILE *out)
{
	fprintf(out, "### commbpf diff\n\n**%s**\n\n", diff_headline(diff).text);
	for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
		put_item(diff_side_names[side], diff_side_phrase(diff, side).text, out);
		vector_for_each(&diff->runs[side], run)
			if (run->problem)
				put_item("Cannot use", diff_problem_phrase(run).text, out);
	}
	vector_for_each(&diff->notes, note)
		put_item("Note", *note, out);
	put_changes(diff, diff_changes_title(diff), diff->changes.items, diff->changes.count, out);
	put_changes(diff, diff_doubts_title, diff->doubts.items, diff->doubts.count, out);
	if (diff->times.count)
		put_times(diff, out);
}
