#include "formats/diff_formats.h"
#include "formats/diff_words.h"

static void print_changes(const struct diff *diff, const char *title,
			  const struct diff_change *changes, size_t count, FILE *out)
{
	if (count)
		fprintf(out, "\n%s:\n", title);
	for (size_t i = 0; i < count; i++)
		fprintf(out, "  %s\n", diff_change_phrase(diff, &changes[i]).text);
}

static void print_times(const struct diff *diff, FILE *out)
{
	struct grid grid = { .columns = diff_time_columns, .column_count = DIFF_TIME_COLUMNS };
	size_t *order = diff_time_order(diff);

	for (size_t i = 0; i < diff->times.count; i++)
		for (size_t column = 0; column < DIFF_TIME_COLUMNS; column++)
			grid_add(&grid, "%s",
				 diff_time_cell(&diff->times.items[order[i]], column).text);
	fprintf(out, "\n%s:\n", diff_times_title);
	grid_print(&grid, out);
	free(order);
}

void diff_print_text(const struct diff *diff, FILE *out)
{
	for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
		fprintf(out, "%-6s%s\n", diff_side_names[side], diff_side_phrase(diff, side).text);
		vector_for_each(&diff->runs[side], run)
			if (run->problem)
				fprintf(out, "      cannot use %s\n",
					diff_problem_phrase(run).text);
	}
	print_changes(diff, diff_changes_title(diff), diff->changes.items, diff->changes.count,
		      out);
	print_changes(diff, diff_doubts_title, diff->doubts.items, diff->doubts.count, out);
	if (diff->times.count)
		print_times(diff, out);
	if (diff->notes.count)
		fputc('\n', out);
	vector_for_each(&diff->notes, note)
		fprintf(out, "%s\n", *note);
	/* Last, which is where a CI log is read. */
	fprintf(out, "\n%s\n", diff_headline(diff).text);
}
