#include "libs/nccl/progress.h"
#include "unit.h"

/* Counters that were read in the tenth of a millisecond from `at_ms`. */
struct sample {
	int at_ms;
	struct nccl_counters counters;
};

enum { TENTH_NS = NS_PER_MS / 10, ABSENT = -1 };

/* The op has 4 steps, and runs from 100 to 200 ms. */
static struct span op_after(bool sends, const struct sample *samples)
{
	struct span op = { .start_ns = 100 * NS_PER_MS, .end_ns = 200 * NS_PER_MS };
	struct nccl_progress progress = { 0 };

	op.place.sends = sends;
	span_set(&op, SPAN_STEPS, 4);
	for (const struct sample *sample = samples; sample->at_ms; sample++)
		nccl_progress_observe(&progress, &op, sample->counters, sample->at_ms * NS_PER_MS,
				      sample->at_ms * NS_PER_MS + TENTH_NS);
	nccl_progress_describe(&progress, &op);
	return op;
}

#define SAMPLES(...) ((const struct sample[]){ __VA_ARGS__, { 0 } })

TEST(a_wait_lies_between_two_samples)
{
	struct span op = op_after(true, SAMPLES({ 110, { 0 } }, { 120, { 0 } },
						{ 123, { 0, 1, 0 } }, { 130, { 0, 2, 0 } }));

	assert_int_equal(span_get(&op, SPAN_WAIT_NS), 20 * NS_PER_MS);
	assert_int_equal(span_get(&op, SPAN_WAIT_ERROR_NS), 3 * NS_PER_MS + TENTH_NS);
	assert_int_equal(span_get(&op, SPAN_STALL_NS), ABSENT);
}

TEST(the_end_bounds_a_wait_that_no_sample_does)
{
	struct span op = op_after(false, SAMPLES({ 190, { 0 } }));

	assert_int_equal(span_get(&op, SPAN_WAIT_NS), 90 * NS_PER_MS);
	assert_int_equal(span_get(&op, SPAN_WAIT_ERROR_NS), 10 * NS_PER_MS);
}

TEST(an_op_that_was_not_seen_running_has_no_wait)
{
	struct span unseen = op_after(true, SAMPLES({ 0 }));
	struct span over = op_after(true, SAMPLES({ 201, { 0, 4, 4 } }));
	struct span reused = op_after(true, SAMPLES({ 150, { 0 } }, { 201, { 0 } }));

	assert_int_equal(span_get(&unseen, SPAN_WAIT_NS), ABSENT);
	assert_int_equal(span_get(&over, SPAN_WAIT_NS), ABSENT);
	assert_int_equal(span_get(&reused, SPAN_WAIT_NS), ABSENT);
}

TEST(a_send_stalls_only_with_nothing_in_flight_and_more_to_come)
{
	struct span op = op_after(true, SAMPLES({ 101, { 0, 1, 0 } }, { 140, { 0, 1, 0 } },
						{ 141, { 0, 1, 1 } }, { 145, { 0, 1, 1 } },
						{ 150, { 0, 2, 2 } }, { 160, { 0, 2, 2 } },
						{ 161, { 0, 4, 4 } }, { 199, { 0, 4, 4 } }));

	assert_int_equal(span_get(&op, SPAN_STALL_NS), 10 * NS_PER_MS - TENTH_NS);
	assert_int_equal(span_get(&op, SPAN_STALL_STEP), 2);
}

TEST(a_receive_stalls_while_its_gpu_leaves_a_step)
{
	struct span op = op_after(false, SAMPLES({ 101, { 1, 1, 0 } }, { 131, { 3, 3, 0 } },
						 { 132, { 3, 3, 3 } }, { 199, { 3, 3, 3 } }));

	assert_int_equal(span_get(&op, SPAN_STALL_NS), 30 * NS_PER_MS - TENTH_NS);
	assert_int_equal(span_get(&op, SPAN_STALL_STEP), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_wait_lies_between_two_samples),
		cmocka_unit_test(the_end_bounds_a_wait_that_no_sample_does),
		cmocka_unit_test(an_op_that_was_not_seen_running_has_no_wait),
		cmocka_unit_test(a_send_stalls_only_with_nothing_in_flight_and_more_to_come),
		cmocka_unit_test(a_receive_stalls_while_its_gpu_leaves_a_step),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
