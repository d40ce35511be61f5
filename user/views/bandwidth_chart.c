#include <inttypes.h>
#include <math.h>

#include "formats/html.h"
#include "views/charts.h"

enum { LEFT = 64, TOP = 16, WIDTH = 620, HEIGHT = 280, LEGEND = 300, BOTTOM = 48, MOST_TICKS = 9 };

/* Okabe and Ito's, which people with any colour vision can tell apart. */
static const char *const colours[] = { "#0072b2", "#e69f00", "#009e73", "#d55e00",
				       "#cc79a7", "#56b4e9", "#888888" };

typedef VECTOR(struct summary_row) point_list;

struct series {
	const struct summary_row *first, *end;
	long double bytes;
};

/* Both are logarithmic. */
struct axes {
	double least_class, most_class, least_decade, most_decade;
};

static int compare_series(const struct summary_row *a, const struct summary_row *b)
{
	return strcmp(a->kind.words[SPAN_LIB], b->kind.words[SPAN_LIB])
		       ?: strcmp(a->kind.words[SPAN_OP], b->kind.words[SPAN_OP])
		       ?: COMPARE(a->kind.nranks, b->kind.nranks)
		       ?: strcmp(a->kind.words[SPAN_TIMING], b->kind.words[SPAN_TIMING]);
}

static int compare_points(const void *left, const void *right)
{
	const struct summary_row *a = left, *b = right;

	return compare_series(a, b) ?: COMPARE(a->kind.size_class, b->kind.size_class);
}

static void merge_point(void *into, const void *from)
{
	struct summary_row *sum = into;
	const struct summary_row *more = from;

	sum->moved_bytes += more->moved_bytes;
	sum->moving_ns += more->moving_ns;
	sum->lower_bound |= more->lower_bound;
}

static int compare_volumes(const void *left, const void *right)
{
	const struct series *a = left, *b = right;

	return COMPARE(b->bytes, a->bytes) ?: COMPARE(a->first, b->first);
}

static double bus_bandwidth(const struct summary_row *row)
{
	struct bandwidth rate;

	return summary_bandwidth(row, &rate) ? rate.bus : 0;
}

static double x_of(const struct axes *axes, double size_class)
{
	return LEFT + WIDTH * (size_class - axes->least_class + 0.5) /
			      (axes->most_class - axes->least_class + 1);
}

static double y_of(const struct axes *axes, double decade)
{
	return TOP +
	       HEIGHT * (axes->most_decade - decade) / (axes->most_decade - axes->least_decade);
}

static void extend(struct axes *axes, const struct series *series)
{
	for (const struct summary_row *point = series->first; point < series->end; point++) {
		double decade = floor(log10(bus_bandwidth(point)));

		axes->least_class = MIN(axes->least_class, point->kind.size_class);
		axes->most_class = MAX(axes->most_class, point->kind.size_class);
		axes->least_decade = MIN(axes->least_decade, decade);
		axes->most_decade = MAX(axes->most_decade, decade + 1);
	}
}

static void draw_axes(FILE *out, const struct axes *axes)
{
	int stride = ceil((axes->most_class - axes->least_class + 1) / MOST_TICKS);

	for (int decade = axes->least_decade; decade <= axes->most_decade; decade++)
		fprintf(out,
			"<path class=rule d=\"M%d %.1fh%d\"/>"
			"<text class=end x=%d y=%.1f>%g</text>\n",
			LEFT, y_of(axes, decade), WIDTH, LEFT - 8, y_of(axes, decade) + 4,
			pow(10, decade));
	for (int size = axes->least_class; size <= axes->most_class; size += stride)
		fprintf(out, "<text class=mid x=%.1f y=%d>%s</text>\n", x_of(axes, size),
			TOP + HEIGHT + 18, units_bytes(exp2(size)).text);
	fprintf(out,
		"<text class=mid x=%d y=%d>size of a call</text>"
		"<text class=mid transform=\"translate(12 %d) rotate(-90)\">busbw, GB/s</text>\n",
		LEFT + WIDTH / 2, TOP + HEIGHT + 40, TOP + HEIGHT / 2);
}

static void draw_series(FILE *out, const struct axes *axes, const struct series *series, int place)
{
	const struct summary_kind *kind = &series->first->kind;
	char name[128];

	snprintf(name, sizeof(name), "%s %s%s%.0" PRId64, kind->words[SPAN_LIB],
		 kind->words[SPAN_OP], kind->nranks > 0 ? ", n=" : "", MAX(kind->nranks, 0));
	fprintf(out, "<g class=series color=\"%s\"><polyline points=\"", colours[place]);
	for (const struct summary_row *point = series->first; point < series->end; point++)
		fprintf(out, "%.1f,%.1f ", x_of(axes, point->kind.size_class),
			y_of(axes, log10(bus_bandwidth(point))));
	fputs("\"/>\n", out);
	for (const struct summary_row *point = series->first; point < series->end; point++) {
		fprintf(out, "<circle class=%s cx=%.1f cy=%.1f r=4>",
			point->lower_bound ? "bound" : "exact", x_of(axes, point->kind.size_class),
			y_of(axes, log10(bus_bandwidth(point))));
		html_element(out, "title", "%s, %s: %s%s GB/s", name,
			     units_bytes(exp2(point->kind.size_class)).text,
			     point->lower_bound ? ">" : "", units_plain(bus_bandwidth(point)).text);
		fputs("</circle>\n", out);
	}
	fprintf(out, "<g transform=\"translate(%d %d)\"><path d=\"M0 -4h20\"/>", LEFT + WIDTH + 20,
		TOP + 12 + 20 * place);
	html_element(out, "text x=26", "%s (%s)", name, kind->words[SPAN_TIMING]);
	fputs("</g></g>\n", out);
}

static void draw(FILE *out, const struct series *series, size_t count)
{
	struct axes axes = { INFINITY, -INFINITY, INFINITY, -INFINITY };
	size_t shown = MIN(count, ARRAY_SIZE(colours));

	for (size_t i = 0; i < shown; i++)
		extend(&axes, &series[i]);
	fprintf(out,
		"<div class=wide><svg id=bandwidth-chart role=img "
		"aria-label=\"Bandwidth against size\" width=%d height=%d>\n",
		LEFT + WIDTH + LEGEND, TOP + HEIGHT + BOTTOM);
	draw_axes(out, &axes);
	for (size_t i = 0; i < shown; i++)
		draw_series(out, &axes, &series[i], i);
	fputs("</svg></div>\n", out);
	html_notes(out, "A hollow point is a lower bound, as its time includes waiting.");
	if (shown < count)
		html_element(out, "p class=note", "These are the %zu of %zu that moved the most.",
			     shown, count);
}

void chart_bandwidth(FILE *out, const struct summary *summary)
{
	VECTOR(struct series) all = { 0 };
	struct series *last = NULL;
	point_list points = { 0 };

	vector_for_each(&summary->rows, row)
		if (row->kind.size_class >= 0 && bus_bandwidth(row) > 0)
			vector_push(&points, *row);
	vector_merge(&points, compare_points, merge_point);
	vector_for_each(&points, point) {
		if (!last || compare_series(last->first, point) != 0)
			last = vector_push(&all, { .first = point });
		last->end = point + 1;
		last->bytes += point->moved_bytes;
	}
	vector_sort(&all, compare_volumes);
	if (all.count)
		draw(out, all.items, all.count);
	else
		html_notes(out, "No call has both a size and a time.");
	free(all.items);
	free(points.items);
}
