/* cmocka, and what all the unit tests share. */
#ifndef TESTS_UNIT_H
#define TESTS_UNIT_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Before cmocka, whose fail() macro would clash with the declaration of ours. */
#include "util/vector.h"

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Unlike cmocka's own, this takes a message, and the static analyser sees that it stops. */
#define check(condition, ...) \
	do { \
		if (!(condition)) { \
			print_error(__VA_ARGS__); \
			print_error("\n"); \
			mock_assert(false, #condition, __FILE__, __LINE__); \
			abort(); \
		} \
	} while (0)

#define assert_near(value, expected, tolerance) \
	check(fabsl((long double)(value) - (expected)) <= (tolerance), "%Lg is not %Lg", \
	      (long double)(value), (long double)(expected))

/* Set this to seed a test. */
static uint64_t random_state;

/* SplitMix64, which gives the same numbers with every C library. */
static inline uint64_t random_bits(void)
{
	uint64_t bits = random_state += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}

static inline uint64_t random_below(uint64_t limit)
{
	return random_bits() % limit;
}

static inline bool one_in(uint64_t odds)
{
	return !random_below(odds);
}

#endif
