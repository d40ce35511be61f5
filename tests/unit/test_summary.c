#include "analysis/summary.h"
#include "unit.h"

static struct span task(const char *op, int64_t nranks, int64_t bytes, int64_t duration_ns)
{
	struct span span = { .category = SPAN_COLL,
			     .start_ns = 500,
			     .end_ns = 500 + duration_ns,
			     .words = { [SPAN_OP] = op, [SPAN_TIMING] = TIMING_NETWORK } };

	if (nranks != UNKNOWN)
		span_set(&span, SPAN_NRANKS, nranks);
	if (bytes != UNKNOWN)
		span_set(&span, SPAN_BYTES, bytes);
	return span;
}

struct result {
	bool known, lower_bound;
	struct bandwidth bandwidth;
};

/* The tasks must make one row. */
static struct result bandwidth_of(const struct span *tasks, size_t count)
{
	struct summary summary = summary_new(SELECT_ALL);
	struct result result = { 0 };

	for (size_t i = 0; i < count; i++)
		summary_add(&summary, (struct event){ EVENT_SPAN, .span = &tasks[i] });
	summary_finish(&summary);
	check(summary.rows.count == 1, "%zu rows", summary.rows.count);
	assert_int_equal(summary.rows.items[0].calls, count);
	result.known = summary_bandwidth(&summary.rows.items[0], &result.bandwidth);
	result.lower_bound = summary.rows.items[0].lower_bound;
	summary_free(&summary);
	return result;
}

TEST(bandwidth_follows_nccl_tests)
{
	static const struct {
		const char *op;
		int64_t nranks, bytes, duration_ns;
		double algorithm, bus;
	} cases[] = {
		{ "allreduce", 8, 17179869184, 61974000, 277.21, 485.12 },
		{ "allreduce", 1, 1000, 100, 10, 0 },
		{ "allgather", 4, 1000, 100, 40, 30 },
		{ "reducescatter", 4, 1000, 100, 40, 30 },
		{ "alltoall", 4, 1000, 100, 40, 30 },
		{ "gather", 4, 1000, 100, 40, 30 },
		{ "scatter", 4, 1000, 100, 40, 30 },
		{ "broadcast", 4, 1000, 100, 10, 10 },
		{ "reduce", 4, 1000, 100, 10, 10 },
		{ "send", UNKNOWN, 1000, 100, 10, 10 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct span span =
			task(cases[i].op, cases[i].nranks, cases[i].bytes, cases[i].duration_ns);
		struct result result = bandwidth_of(&span, 1);

		assert_true(result.known);
		assert_near(result.bandwidth.algorithm, cases[i].algorithm, 0.005);
		assert_near(result.bandwidth.bus, cases[i].bus, 0.005);
	}
}

TEST(bandwidth_is_total_size_over_total_time_of_the_tasks_seen_whole)
{
	struct span tasks[] = { task("send", 2, 1000, 100), task("send", 2, 1000, 300),
				task("send", 2, 1000, 7), task("send", 2, 1000, 9000) };

	tasks[2].partial = tasks[3].unfinished = true;
	assert_near(bandwidth_of(tasks, 4).bandwidth.algorithm, 2000.0 / 400, 1e-9);
}

TEST(bandwidth_leaves_out_waiting_or_is_a_lower_bound)
{
	struct span span = task("send", 2, 1000, 100);

	assert_true(bandwidth_of(&span, 1).lower_bound);
	span_set(&span, SPAN_WAIT_NS, 60);
	assert_false(bandwidth_of(&span, 1).lower_bound);
	assert_near(bandwidth_of(&span, 1).bandwidth.algorithm, 1000.0 / 40, 1e-9);
}

TEST(there_is_no_bandwidth_without_a_time_a_size_and_the_ranks)
{
	struct span tasks[] = {
		task("allreduce", 4, 1000, 100),       task("allreduce", 4, 1000, 0),
		task("allreduce", 4, 0, 100),	       task("allreduce", 4, UNKNOWN, 100),
		task("allreduce", UNKNOWN, 1000, 100), task("allgather", UNKNOWN, 1000, 100),
	};

	tasks[0].words[SPAN_TIMING] = TIMING_LAUNCH;
	for (size_t i = 0; i < ARRAY_SIZE(tasks); i++)
		check(!bandwidth_of(&tasks[i], 1).known, "task %zu has a bandwidth", i);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bandwidth_follows_nccl_tests),
		cmocka_unit_test(bandwidth_is_total_size_over_total_time_of_the_tasks_seen_whole),
		cmocka_unit_test(bandwidth_leaves_out_waiting_or_is_a_lower_bound),
		cmocka_unit_test(there_is_no_bandwidth_without_a_time_a_size_and_the_ranks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
