/*
 * The durations are summed, and scaled by how many of the hits on evenly spaced points were on
 * different ones. As the intervals spread out, every other point is dropped.
 */
#include "analysis/coverage.h"

#include "util/base.h"

/* The first at or after this time. */
static uint64_t point_at(uint64_t time_ns, unsigned level)
{
	return (time_ns + (UINT64_C(1) << level) - 1) >> level;
}

static void mark(uint64_t *bits, uint64_t first, uint64_t end)
{
	for (uint64_t count; first < end; first += count) {
		count = MIN(end - first, 64 - first % 64);
		bits[first % COVERAGE_POINTS / 64] |= UINT64_MAX >> (64 - count) << first % 64;
	}
}

static __attribute__((noinline)) void drop_points(struct coverage *coverage, unsigned level)
{
	struct coverage old = *coverage;

	*coverage = (struct coverage){ .sum_ns = old.sum_ns, .level = level };
	for (unsigned i = level; i < ARRAY_SIZE(old.hits); i++)
		coverage->hits[i] = old.hits[i];
	for (uint64_t point = point_at(old.from_ns, level); point < point_at(old.until_ns, level);
	     point++) {
		uint64_t was = (point << (level - old.level)) % COVERAGE_POINTS;

		coverage->covered[point % COVERAGE_POINTS / 64] |=
			(old.covered[was / 64] >> was % 64 & 1) << point % 64;
	}
}

static void widen(struct coverage *coverage, int64_t from_ns, int64_t until_ns)
{
	unsigned level = coverage->level;

	while (point_at(until_ns, level) - point_at(from_ns, level) > COVERAGE_POINTS)
		level++;
	if (level > coverage->level)
		drop_points(coverage, level);
	coverage->from_ns = from_ns;
	coverage->until_ns = until_ns;
}

void coverage_add(struct coverage *coverage, int64_t from_ns, int64_t until_ns)
{
	if (until_ns <= from_ns)
		return;
	widen(coverage, coverage->sum_ns ? MIN(from_ns, coverage->from_ns) : from_ns,
	      MAX(until_ns, coverage->until_ns));
	coverage->sum_ns += until_ns - from_ns;
	mark(coverage->covered, point_at(from_ns, coverage->level),
	     point_at(until_ns, coverage->level));
	for (unsigned level = coverage->level; level < ARRAY_SIZE(coverage->hits); level++) {
		uint64_t hits = point_at(until_ns, level) - point_at(from_ns, level);

		if (!hits)
			break;
		coverage->hits[level] += hits;
	}
}

double coverage_ns(const struct coverage *coverage)
{
	uint64_t hits = coverage->hits[coverage->level], covered = 0;

	for (size_t i = 0; i < ARRAY_SIZE(coverage->covered); i++)
		covered += __builtin_popcountll(coverage->covered[i]);
	return MIN(hits ? coverage->sum_ns * covered / hits : coverage->sum_ns,
		   coverage->until_ns - coverage->from_ns);
}
