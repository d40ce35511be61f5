/* How much time some intervals cover together, in bounded memory and whatever their order. */
#ifndef ANALYSIS_COVERAGE_H
#define ANALYSIS_COVERAGE_H

#include <stdint.h>

enum { COVERAGE_POINTS = 1 << 16 };

/* A zeroed one is empty. */
struct coverage {
	long double sum_ns;
	int64_t from_ns, until_ns;
	unsigned level;				/* points lie at the multiples of 2^level ns */
	uint64_t hits[64];			/* of intervals on points, by level */
	uint64_t covered[COVERAGE_POINTS / 64]; /* a bit for each point, in a circle */
};

/* Times must not be negative. */
void coverage_add(struct coverage *coverage, int64_t from_ns, int64_t until_ns);

/* Exact if no two overlap. Otherwise the overlap is sampled, at 32,768 points or more. */
double coverage_ns(const struct coverage *coverage);

#endif
