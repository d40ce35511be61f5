/*
 * For one slope, the bounds leave an interval of offsets. Its width is concave in the slope, so the
 * possible slopes are an interval too, and the lines at its two ends are the furthest from any
 * estimate.
 */
#include "analysis/ledger_line.h"

#include <math.h>

#include "analysis/ledger_shift.h"

enum { STEPS = 64, STANDARD_ERRORS = 3 };

/* Clocks that wander are off a line by a little. More than this is not one run. */
#define MOST_CONTRADICTION_NS (50.0 * NS_PER_MS)

/* Covers the rounding of times, here and in a merged trace. */
#define ROUNDING_NS 2

static int compare_times(const void *left, const void *right)
{
	const struct point *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->offset_ns, b->offset_ns);
}

/* Keeps the points that a line can touch from above (`side` 1) or from below (-1). */
static void keep_hull(points *all, int side)
{
	struct point *hull = all->items;
	size_t kept = 0;

	vector_sort(all, compare_times);
	vector_for_each(all, next) {
		for (; kept >= 2; kept--) {
			const struct point *a = &hull[kept - 2], *b = &hull[kept - 1];

			if (side * ((b->time_ns - a->time_ns) * (next->offset_ns - a->offset_ns) -
				    (b->offset_ns - a->offset_ns) * (next->time_ns - a->time_ns)) <
			    0)
				break;
		}
		hull[kept++] = *next;
	}
	all->count = kept;
}

struct range {
	double low, high;
};

static struct range offsets_for(const struct line_evidence *evidence, double slope)
{
	struct range range = { -INFINITY, INFINITY };

	vector_for_each(&evidence->at_least, point)
		range.low = MAX(range.low, point->offset_ns - slope * point->time_ns);
	vector_for_each(&evidence->at_most, point)
		range.high = MIN(range.high, point->offset_ns - slope * point->time_ns);
	return range;
}

static double width_for(const struct line_evidence *evidence, double slope)
{
	struct range range = offsets_for(evidence, slope);

	return range.high - range.low;
}

static double widest_slope(const struct line_evidence *evidence)
{
	struct range slopes = { -MOST_DRIFT, MOST_DRIFT };

	for (int step = 0; step < STEPS; step++) {
		double third = (slopes.high - slopes.low) / 3;

		if (width_for(evidence, slopes.low + third) <
		    width_for(evidence, slopes.high - third))
			slopes.low += third;
		else
			slopes.high -= third;
	}
	return slopes.low;
}

static double last_slope(const struct line_evidence *evidence, double possible, double limit)
{
	for (int step = 0; step < STEPS; step++) {
		double middle = (possible + limit) / 2;

		*(width_for(evidence, middle) >= 0 ? &possible : &limit) = middle;
	}
	return possible;
}

static void loosen(struct line_evidence *evidence, double by_ns)
{
	vector_for_each(&evidence->at_least, point)
		point->offset_ns -= by_ns;
	vector_for_each(&evidence->at_most, point)
		point->offset_ns += by_ns;
}

static int compare_doubles(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

struct middle {
	double offset_ns, error_ns;
};

/* The median offset at time 0, and its standard error. */
static struct middle middle_of(const struct point *first, size_t count, double slope)
{
	double *offsets = must(calloc(count, sizeof(*offsets)));

	for (size_t i = 0; i < count; i++)
		offsets[i] = first[i].offset_ns - slope * first[i].time_ns;
	qsort(offsets, count, sizeof(*offsets), compare_doubles);

	struct middle middle = { (offsets[(count - 1) / 2] + offsets[count / 2]) / 2,
				 (offsets[count * 3 / 4] - offsets[count / 4]) / sqrt(count) };

	free(offsets);
	return middle;
}

/* Tukey's resistant line. A slope that is within its own noise would only add to the error. */
static double likely_slope(const points *about)
{
	enum { FEWEST = 4, ROUNDS = 4 };
	size_t third = about->count / 3;

	if (third < FEWEST)
		return 0;

	const struct point *early = about->items, *late = early + about->count - third;
	double apart_ns = late[third / 2].time_ns - early[third / 2].time_ns;
	double slope = 0, noise_ns = 0;

	for (int round = 0; round < ROUNDS && apart_ns > 0; round++) {
		struct middle from = middle_of(early, third, slope),
			      to = middle_of(late, third, slope);

		slope += (to.offset_ns - from.offset_ns) / apart_ns;
		noise_ns = hypot(from.error_ns, to.error_ns);
	}
	return fabs(slope) * apart_ns > STANDARD_ERRORS * noise_ns ? slope : 0;
}

static double clamp(double value, struct range range)
{
	return MAX(range.low, MIN(value, range.high));
}

static void note_extreme(const struct line_evidence *evidence, double slope, struct line *line)
{
	struct range offsets = offsets_for(evidence, slope);

	for (int end = 0; end < 2; end++) {
		double time_ns = end ? evidence->until_ns : evidence->from_ns;
		double estimate_ns = line->offset_ns + (line->slope - slope) * time_ns;

		line->below_ns[end] = MAX(line->below_ns[end], estimate_ns - offsets.low);
		line->above_ns[end] = MAX(line->above_ns[end], offsets.high - estimate_ns);
		line->error_ns = MAX(line->error_ns, MAX(line->below_ns[end], line->above_ns[end]));
	}
}

bool line_fit(struct line_evidence *evidence, struct line *line)
{
	if (!evidence->at_least.count || !evidence->at_most.count || !evidence->about.count)
		return false;
	keep_hull(&evidence->at_least, 1);
	keep_hull(&evidence->at_most, -1);
	vector_sort(&evidence->about, compare_times);

	double widest = widest_slope(evidence), contradiction_ns = -width_for(evidence, widest);

	if (contradiction_ns > MOST_CONTRADICTION_NS)
		return false;
	loosen(evidence, 2 * MAX(contradiction_ns, 0) + ROUNDING_NS);

	struct range slopes = { last_slope(evidence, widest, -MOST_DRIFT),
				last_slope(evidence, widest, MOST_DRIFT) };
	double slope = likely_slope(&evidence->about);

	*line = (struct line){ .slope = clamp(slope, slopes) };
	line->offset_ns = clamp(
		middle_of(evidence->about.items, evidence->about.count, line->slope).offset_ns,
		offsets_for(evidence, line->slope));
	note_extreme(evidence, slopes.low, line);
	note_extreme(evidence, slopes.high, line);
	return true;
}
