#include "analysis/members.h"
#include "formats/html.h"
#include "views/charts.h"

/* With more ranks than MOST_CELLS, neighbours share a cell. */
enum { MOST_CELLS = 64, SIDE = 448, LARGEST_CELL = 56, MOST_LABELS = 16, LETTER = 7, LEGEND = 130 };

struct map {
	const struct sheet *matrix;
	VECTOR(struct label) ranks;
	size_t ranks_in_cell, cells;
	int cell_side, margin;
	long double bytes[MOST_CELLS][MOST_CELLS], most_bytes;
	char marks[MOST_CELLS][MOST_CELLS][2];
};

static struct label label_in(const struct sheet *matrix, size_t row, bool of_sender)
{
	struct label label = { sheet_cell(matrix, row, of_sender ? "from_rank" : "to_rank")->number,
			       "" };

	snprintf(label.text, sizeof(label.text), "%s",
		 sheet_cell(matrix, row, of_sender ? "from" : "to")->text);
	return label;
}

static int compare_labels(const void *a, const void *b)
{
	return label_compare(a, b);
}

static size_t cell_of(const struct map *map, struct label label)
{
	return vector_lower_bound(&map->ranks, &label, compare_labels) / map->ranks_in_cell;
}

static void fill(struct map *map, size_t first, size_t end)
{
	for (size_t row = first; row < end; row++) {
		vector_push(&map->ranks, label_in(map->matrix, row, true));
		vector_push(&map->ranks, label_in(map->matrix, row, false));
	}
	vector_merge(&map->ranks, compare_labels, NULL);
	map->ranks_in_cell = MAX(howmany(map->ranks.count, MOST_CELLS), 1);
	map->cells = MAX(howmany(map->ranks.count, map->ranks_in_cell), 1);
	map->cell_side = MIN(SIDE / map->cells, LARGEST_CELL);
	vector_for_each(&map->ranks, rank)
		map->margin = MAX(map->margin, 32 + LETTER * (int)strlen(rank->text));
	for (size_t row = first; row < end; row++) {
		const struct cell *bytes = sheet_cell(map->matrix, row, "bytes");
		size_t from = cell_of(map, label_in(map->matrix, row, true));
		size_t to = cell_of(map, label_in(map->matrix, row, false));

		map->bytes[from][to] += MAX(bytes->number, 0);
		map->marks[from][to][0] = bytes->mark ?: map->marks[from][to][0];
		map->most_bytes = MAX(map->most_bytes, map->bytes[from][to]);
	}
}

static const char *name_of(const struct map *map, size_t cell)
{
	return map->ranks.items[cell * map->ranks_in_cell].text;
}

/* Even the least traffic must differ from none. */
static double opacity_of(long double fraction)
{
	return 0.12 + 0.88 * fraction;
}

static void draw_cell(FILE *out, const struct map *map, size_t from, size_t to)
{
	long double bytes = map->bytes[from][to];

	fprintf(out, "<rect class=heat x=%zu y=%zu width=%d height=%d fill-opacity=%.2f>",
		to * map->cell_side, from * map->cell_side, map->cell_side, map->cell_side,
		opacity_of(bytes ? bytes / map->most_bytes : 0));
	html_element(out, "title", "%s to %s: %s%s", name_of(map, from), name_of(map, to),
		     map->marks[from][to], units_bytes(bytes).text);
	fputs("</rect>\n", out);
}

static void draw_labels(FILE *out, const struct map *map)
{
	int middle = map->cells * map->cell_side / 2;

	for (size_t cell = 0; cell < map->cells; cell += howmany(map->cells, MOST_LABELS)) {
		int at = cell * map->cell_side + map->cell_side / 2 + 4;

		fprintf(out, "<text class=end x=-6 y=%d>", at);
		html_text(out, name_of(map, cell));
		if (strlen(name_of(map, cell)) == 1)
			fprintf(out, "</text><text class=mid x=%d y=-6>", at - 4);
		else
			fprintf(out, "</text><text transform=\"translate(%d -6) rotate(-90)\">",
				at);
		html_text(out, name_of(map, cell));
		fputs("</text>\n", out);
	}
	fprintf(out,
		"<text class=mid x=%d y=%d>to</text>"
		"<text class=mid transform=\"translate(%d %d) rotate(-90)\">from</text>\n",
		middle, 12 - map->margin, 12 - map->margin, middle);
}

static void draw(FILE *out, const struct map *map)
{
	int side = map->cells * map->cell_side;

	fprintf(out,
		"<div class=wide><svg class=heat-map role=img aria-label=\"Bytes between ranks\" "
		"width=%d height=%d><g transform=\"translate(%d %d)\">\n"
		"<rect class=frame width=%d height=%d></rect>\n",
		map->margin + side + LEGEND, map->margin + MAX(side, 96) + 2, map->margin,
		map->margin, side, side);
	for (size_t from = 0; from < map->cells; from++)
		for (size_t to = 0; to < map->cells; to++)
			if (map->bytes[from][to] || *map->marks[from][to])
				draw_cell(out, map, from, to);
	draw_labels(out, map);
	for (int quarter = 0; quarter < 4; quarter++)
		fprintf(out,
			"<rect class=key x=%d y=%d width=16 height=16 fill-opacity=%.2f></rect>"
			"<text x=%d y=%d>%s</text>\n",
			side + 20, 22 * quarter, opacity_of(1 - quarter / 4.0), side + 42,
			22 * quarter + 12, units_bytes(map->most_bytes * (1 - quarter / 4.0)).text);
	fputs("</g></svg></div>\n", out);
	if (map->ranks_in_cell > 1)
		html_element(
			out, "p class=note",
			"Each row and column is the sum of %zu ranks, and is named by the first.",
			map->ranks_in_cell);
}

static const char *library_in(const struct sheet *matrix, size_t row)
{
	return sheet_cell(matrix, row, "lib")->text ?: "";
}

void chart_heat_maps(FILE *out, const struct sheet *matrix)
{
	for (size_t first = 0, end = 0; first < sheet_rows(matrix); first = end) {
		struct map *map = NEW(struct map);

		while (end < sheet_rows(matrix) &&
		       strcmp(library_in(matrix, end), library_in(matrix, first)) == 0)
			end++;
		map->matrix = matrix;
		fill(map, first, end);
		html_element(out, "h3", "%s", library_in(matrix, first));
		draw(out, map);
		free(map->ranks.items);
		free(map);
	}
}
