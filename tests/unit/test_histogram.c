#include "analysis/histogram.h"
#include "unit.h"

enum { MOST_VALUES = 1000 };

static int compare(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

static void check_against(const struct histogram *histogram, int64_t *values, size_t count)
{
	long double sum = 0, squares = 0;

	qsort(values, count, sizeof(*values), compare);
	for (unsigned percent = 0; percent <= 100; percent++) {
		size_t rank = 1;

		while (100 * rank < percent * count)
			rank++;
		assert_near(histogram_percentile(histogram, percent), values[rank - 1],
			    values[rank - 1] / 128.0);
	}
	for (size_t i = 0; i < count; i++)
		sum += values[i];
	for (size_t i = 0; i < count; i++)
		squares += (values[i] - sum / count) * (values[i] - sum / count);
	assert_int_equal(histogram->count, count);
	assert_near(histogram->sum, sum, sum * 1e-12);
	assert_near(histogram_deviation(histogram), sqrtl(squares / count), sum / count * 1e-8);
}

/* Odd seeds spread over every magnitude, and even ones crowd into one. */
static size_t draw(uint64_t seed, int64_t *values)
{
	random_state = seed;

	size_t count = 1 + random_below(one_in(2) ? 10 : MOST_VALUES);

	for (size_t i = 0; i < count; i++) {
		unsigned shift = 1 + (seed % 2 ? random_below(63) : seed % 63);

		values[i] = random_bits() >> shift;
	}
	return count;
}

TEST(a_percentile_is_within_a_128th_of_the_nearest_rank)
{
	for (uint64_t seed = 0; seed < 126; seed++) {
		struct histogram histogram = { 0 };
		int64_t values[MOST_VALUES];
		size_t count = draw(seed, values);

		for (size_t i = 0; i < count; i++)
			histogram_add(&histogram, values[i]);
		check_against(&histogram, values, count);
		histogram_free(&histogram);
	}
}

TEST(merged_parts_are_as_good_as_the_whole)
{
	for (uint64_t seed = 0; seed < 40; seed++) {
		struct histogram whole = { 0 }, part = { 0 };
		int64_t values[MOST_VALUES];
		size_t count = draw(seed, values);

		for (size_t i = 0; i < count; i++)
			histogram_add(one_in(2) ? &whole : &part, values[i]);
		histogram_merge(&whole, &part);
		histogram_free(&part);
		check_against(&whole, values, count);
		histogram_free(&whole);
	}
}

TEST(a_lone_value_comes_back_exactly)
{
	static const int64_t values[] = { 0, 1, 127, 128, 255, 256, 257, 61974000, INT64_MAX };

	for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
		struct histogram histogram = { 0 };

		histogram_add(&histogram, values[i]);
		assert_near(histogram_percentile(&histogram, 50), (double)values[i], 0);
		histogram_free(&histogram);
	}
}

TEST(an_empty_histogram_gives_zero)
{
	assert_near(histogram_percentile(&(struct histogram){ 0 }, 99), 0, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_percentile_is_within_a_128th_of_the_nearest_rank),
		cmocka_unit_test(merged_parts_are_as_good_as_the_whole),
		cmocka_unit_test(a_lone_value_comes_back_exactly),
		cmocka_unit_test(an_empty_histogram_gives_zero),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
