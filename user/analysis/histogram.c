#include "analysis/histogram.h"

#include <math.h>
#include <stdlib.h>

#include "util/base.h"

enum { BUCKETS = 1 << HISTOGRAM_BITS };

struct bucket {
	uint64_t count;
	double sum;
};

static struct bucket *buckets_of(struct histogram *histogram, size_t octave)
{
	if (!histogram->octaves[octave])
		histogram->octaves[octave] = must(calloc(BUCKETS, sizeof(struct bucket)));
	return histogram->octaves[octave];
}

void histogram_add(struct histogram *histogram, int64_t value)
{
	/* Octave 0 holds the values below BUCKETS, one to a bucket. */
	int octave = value < BUCKETS ? 0 : 64 - __builtin_clzll(value) - HISTOGRAM_BITS;
	struct bucket *bucket =
		&buckets_of(histogram, octave)[(value >> MAX(octave - 1, 0)) % BUCKETS];

	bucket->count++;
	bucket->sum += value;
	histogram->count++;
	histogram->sum += value;
	histogram->sum_of_squares += (long double)value * value;
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
	for (size_t octave = 0; octave < HISTOGRAM_OCTAVES; octave++)
		for (size_t i = 0; from->octaves[octave] && i < BUCKETS; i++) {
			struct bucket *bucket = &buckets_of(into, octave)[i];

			bucket->count += from->octaves[octave][i].count;
			bucket->sum += from->octaves[octave][i].sum;
		}
	into->count += from->count;
	into->sum += from->sum;
	into->sum_of_squares += from->sum_of_squares;
}

double histogram_percentile(const struct histogram *histogram, unsigned percent)
{
	uint64_t rank = MAX(howmany(histogram->count * percent, 100), 1), seen = 0;

	for (size_t octave = 0; octave < HISTOGRAM_OCTAVES; octave++)
		for (size_t i = 0; histogram->octaves[octave] && i < BUCKETS; i++) {
			const struct bucket *bucket = &histogram->octaves[octave][i];

			seen += bucket->count;
			if (seen >= rank)
				return bucket->sum / bucket->count;
		}
	return 0;
}

double histogram_deviation(const struct histogram *histogram)
{
	long double mean = histogram->sum / histogram->count;

	return sqrtl(fmaxl(histogram->sum_of_squares / histogram->count - mean * mean, 0));
}

void histogram_free(struct histogram *histogram)
{
	for (size_t octave = 0; octave < HISTOGRAM_OCTAVES; octave++)
		free(histogram->octaves[octave]);
}
