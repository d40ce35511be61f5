#include "formats/units.h"
#include "unit.h"

TEST(quantities_are_rounded_and_take_the_unit_that_fits)
{
	static const struct {
		struct quantity (*format)(double);
		double value;
		const char *text;
	} cases[] = {
		{ units_time, 0, "0 ns" },
		{ units_time, 999.4, "999 ns" },
		{ units_time, 999.6, "1.00 us" },
		{ units_time, 1234, "1.23 us" },
		{ units_time, 9996, "10.0 us" },
		{ units_time, 99960, "100 us" },
		{ units_time, 812345, "812 us" },
		{ units_time, 999600, "1.00 ms" },
		{ units_time, 61974000, "62.0 ms" },
		{ units_time, 7200e9, "7200 s" },
		{ units_bytes, 1023, "1023 B" },
		{ units_bytes, 1024, "1 KiB" },
		{ units_bytes, 1.5 * 0x1p20, "1.50 MiB" },
		{ units_bytes, 0x1p20 - 1, "1.00 MiB" },
		{ units_bytes, 17179869184, "16 GiB" },
		{ units_bytes, 0x1p70, "1024 EiB" },
		{ units_plain, 277.21, "277" },
		{ units_plain, 48.512, "48.5" },
		{ units_plain, 1.234, "1.23" },
		{ units_plain, 0.00123, "0.0012" },
		{ units_plain, 0, "0.00" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct quantity quantity = cases[i].format(cases[i].value);

		assert_string_equal(quantity.text, cases[i].text);
	}
}

TEST(times_are_read_with_their_unit_or_as_seconds)
{
	static const struct {
		const char *text;
		int64_t ns;
	} cases[] = {
		{ "0", 0 },
		{ "7", 7 * NS_PER_S },
		{ "3us", 3000 },
		{ "250ms", 250 * NS_PER_MS },
		{ "1.5s", 1500 * NS_PER_MS },
		{ "1.001s", 1001 * NS_PER_MS },
		{ "10m", 600 * NS_PER_S },
		{ "2h", 7200 * NS_PER_S },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		int64_t ns = -1;

		check(units_parse_time(cases[i].text, &ns), "'%s' was refused", cases[i].text);
		assert_int_equal(ns, cases[i].ns);
	}
}

TEST(what_is_not_a_time_is_refused)
{
	static const char *const bad[] = { "",	   "s",	  "-1s", "1 s",	  "1sec",     "1s ",
					   "1,5s", "nan", "inf", "1e30s", "3000000h", "1h30m" };
	int64_t ns;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		check(!units_parse_time(bad[i], &ns), "'%s' was accepted", bad[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(quantities_are_rounded_and_take_the_unit_that_fits),
		cmocka_unit_test(times_are_read_with_their_unit_or_as_seconds),
		cmocka_unit_test(what_is_not_a_time_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
