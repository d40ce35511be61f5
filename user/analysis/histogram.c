#include "analysis/histogram.h"

#include <math.h>
#include <string.h>

static int bits_dropped(uint64_t value)
{
	return MAX(63 - __builtin_clzll(value | 1) - HISTOGRAM_BITS, 0);
}

/* A value's bucket is named by its leading bits. */
static uint64_t floor_of(uint64_t value)
{
	return value >> bits_dropped(value) << bits_dropped(value);
}

/* Among all buckets, used or not. */
static size_t ordinal_of(uint64_t value)
{
	return ((size_t)bits_dropped(value) << HISTOGRAM_BITS) + (value >> bits_dropped(value));
}

static size_t place_of(const struct histogram *histogram, uint64_t floor)
{
	const struct bucket *buckets = histogram->buckets.items;
	size_t low = 0, count = histogram->buckets.count;

	if (!count)
		return 0;

	/* Where the values are common every bucket is in use, and counting finds the place. */
	size_t guess = histogram->latest + ordinal_of(floor) -
		       ordinal_of(buckets[histogram->latest].floor);

	if (guess < count && buckets[guess].floor == floor)
		return guess;
	/* Durations are too random for a branch to be predicted, so this search has none. */
	for (; count > 1; count -= count / 2)
		low = buckets[low + count / 2 - 1].floor < floor ? low + count / 2 : low;
	return low + (buckets[low].floor < floor);
}

static struct bucket *bucket_for(struct histogram *histogram, uint64_t floor)
{
	size_t at = histogram->latest = place_of(histogram, floor);

	if (at == histogram->buckets.count || histogram->buckets.items[at].floor != floor) {
		struct bucket *last = vector_push(&histogram->buckets, { 0 });
		struct bucket *place = histogram->buckets.items + at;

		memmove(place + 1, place, (last - place) * sizeof(*place));
		*place = (struct bucket){ .floor = floor };
	}
	return histogram->buckets.items + at;
}

void histogram_add(struct histogram *histogram, int64_t value)
{
	struct bucket *bucket = bucket_for(histogram, floor_of(value));

	bucket->count++;
	bucket->sum += value;
	histogram->count++;
	histogram->sum += value;
	histogram->sum_of_squares += (long double)value * value;
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
	vector_for_each(&from->buckets, more) {
		struct bucket *bucket = bucket_for(into, more->floor);

		bucket->count += more->count;
		bucket->sum += more->sum;
	}
	into->count += from->count;
	into->sum += from->sum;
	into->sum_of_squares += from->sum_of_squares;
}

double histogram_percentile(const struct histogram *histogram, unsigned percent)
{
	uint64_t rank = howmany(histogram->count * percent, 100), seen = 0;

	vector_for_each(&histogram->buckets, bucket) {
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
	free(histogram->buckets.items);
}
