#include "formats/grid.h"

#include <string.h>

#include "util/text.h"

void grid_add(struct grid *grid, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	vector_push(&grid->cells, text_vformat(format, values));
	va_end(values);
}

static int width_of(const char *text)
{
	return MAX((int)mbstowcs(NULL, text, 0), 0);
}

/* `cells` is NULL for the titles. */
static void print_row(const struct grid *grid, const int *widths, char *const *cells, FILE *out)
{
	int gap = 0;

	for (size_t i = 0; i < grid->column_count; i++) {
		const char *text = !cells ? grid->columns[i].title : *cells[i] ? cells[i] : "-";
		int spare = widths[i] - width_of(text);

		if (!widths[i])
			continue;
		fprintf(out, "%*s%s", gap + (grid->columns[i].right_aligned ? spare : 0), "", text);
		gap = 2 + (grid->columns[i].right_aligned ? 0 : spare);
	}
	fputc('\n', out);
}

void grid_print(struct grid *grid, FILE *out)
{
	int *widths = must(calloc(grid->column_count, sizeof(*widths)));

	for (size_t i = 0; i < grid->cells.count; i++) {
		size_t column = i % grid->column_count, length = width_of(grid->cells.items[i]);

		if (length)
			widths[column] = MAX(widths[column],
					     (int)MAX(length, strlen(grid->columns[column].title)));
	}
	print_row(grid, widths, NULL, out);
	for (size_t i = 0; i < grid->cells.count; i += grid->column_count)
		print_row(grid, widths, &grid->cells.items[i], out);

	vector_for_each(&grid->cells, cell)
		free(*cell);
	free(grid->cells.items);
	free(widths);
}
