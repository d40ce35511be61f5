#include "analysis/noise.h"
#include "unit.h"

TEST(students_t_is_as_in_the_tables)
{
	static const struct {
		double degrees, risk, t;
	} cases[] = {
		{ 1, 0.05, 12.706 }, { 2, 0.05, 4.303 },  { 3, 0.01, 5.841 },	{ 8, 0.05, 2.306 },
		{ 9, 0.002, 4.297 }, { 30, 0.05, 2.042 }, { 100, 0.01, 2.626 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_near(noise_student_t(cases[i].degrees, cases[i].risk), cases[i].t, 0.001);
}

TEST(one_run_borrows_the_spread_of_the_other_side)
{
	struct run_sample three = { 0 }, one = { 0 };

	for (int value = 8; value <= 12; value += 2)
		run_sample_add(&three, value);
	run_sample_add(&one, 50);
	assert_near(noise_between_runs(&three, &one, 0.05), 4.303 * 2 * sqrt(1 + 1.0 / 3), 0.01);
	assert_near(noise_between_runs(&one, &one, 0.05), 0, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(students_t_is_as_in_the_tables),
		cmocka_unit_test(one_run_borrows_the_spread_of_the_other_side),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
