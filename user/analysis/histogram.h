/* Percentiles of any number of durations, in bounded memory. A zeroed histogram is empty. */
#ifndef ANALYSIS_HISTOGRAM_H
#define ANALYSIS_HISTOGRAM_H

#include "util/vector.h"

/* Each power of two is cut into 2^BITS buckets, so a percentile is off by under 1/128. */
enum { HISTOGRAM_BITS = 7 };

struct bucket {
	uint64_t floor, count;
	double sum;
};

struct histogram {
	uint64_t count;
	long double sum, sum_of_squares;
	VECTOR(struct bucket) buckets; /* those in use, in order */
	size_t latest;		       /* the position of the one that was last added to */
};

/* `value` must not be negative. */
void histogram_add(struct histogram *histogram, int64_t value);
void histogram_merge(struct histogram *into, const struct histogram *from);

/* By nearest rank: the mean of the bucket which holds that value. 0 if there are no values. */
double histogram_percentile(const struct histogram *histogram, unsigned percent);

/* Of the values themselves, not of a sample. */
double histogram_deviation(const struct histogram *histogram);

void histogram_free(struct histogram *histogram);

#endif
