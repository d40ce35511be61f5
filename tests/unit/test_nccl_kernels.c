/* GPU time, and the launches that the simulated GPU cannot make. */
#include "libs/nccl/gpu_clock.h"
#include "nccl_fixture.h"

#define TIMER_NS (INT64_C(1700000000) * NS_PER_S)

/* The timer drifts, sightings are late by anything, and few kernels begin at once. */
static void the_clocks_bounds_hold_the_truth(void **state __attribute__((unused)))
{
	for (int ppm = -90; ppm <= 90; ppm += 30) {
		struct gpu_clock clock = { 0 };
		int64_t host_ns = NS_PER_S, error_ns = 0;

		for (int i = 0; i < 2000; i++) {
			bool is_prompt = i % 50 == 49;
			int64_t gpu_ns, latest_ns;

			host_ns += random_below(10 * NS_PER_MS);
			gpu_ns = TIMER_NS + host_ns + host_ns * ppm / 1000000;
			gpu_clock_note_seen(&clock, gpu_ns,
					    host_ns + 1 +
						    random_below(is_prompt ? 5000 : NS_PER_MS));
			assert_true(gpu_clock_note_floor(
				&clock, gpu_ns,
				host_ns - random_below(is_prompt ? 5000 : NS_PER_S)));
			latest_ns = gpu_ns + gpu_clock_offset(&clock, gpu_ns);
			error_ns = gpu_clock_error(&clock, gpu_ns);
			assert_in_range(host_ns, latest_ns - error_ns, latest_ns);
		}
		assert_in_range(error_ns, 1, 12000);
	}
}

static struct nccl_kernel_key expect_kernel(const struct rank *rank, uint64_t index)
{
	struct nccl_planned_op_record op = {
		.task = 0xa0, .number = 2 * index, .func = ALL_REDUCE, .is_kernel = true
	};

	plan_task(rank, 0xa0, floats(ALL_REDUCE, 1 + index));
	feed(NCCL_RECORD_PLANNED_OP, rank->launcher_tid, &op, sizeof(op));
	launch(rank, PLAN(.items = 2));
	return (struct nccl_kernel_key){ rank->proxy, op.number, 0, op.func };
}

/* It was written just as it is seen, or `ago_ns` before. */
static int64_t stamp(uint32_t kind, struct nccl_kernel_key key, int64_t ago_ns, bool is_stale)
{
	struct nccl_kernel_record record = { .key = key,
					     .event = 0xe0 + key.number,
					     .gpu_ns = TIMER_NS + fixture.now_ns + 1000 - ago_ns,
					     .is_stale = is_stale };

	return feed(kind, 9, &record, sizeof(record)) - ago_ns;
}

static void a_late_sighting_does_not_lengthen_a_kernel(void **state __attribute__((unused)))
{
	struct rank rank = rank_of_comm(1);
	struct nccl_kernel_key key = expect_kernel(&rank, 0);
	int64_t start_ns = stamp(NCCL_RECORD_KERNEL_START, key, 0, false);

	fixture.now_ns += NS_PER_MS;

	int64_t end_ns = stamp(NCCL_RECORD_KERNEL_STOP, key, NS_PER_MS, false);

	assert_span(nth(SPAN_COLL, 0), start_ns, end_ns, WHOLE);
	assert_word(nth(SPAN_COLL, 0), SPAN_TIMING, "gpu");
	assert_child(nth(SPAN_KERNEL, 0), nth(SPAN_COLL, 0));
}

static void an_overwritten_timestamp_times_nothing(void **state __attribute__((unused)))
{
	struct rank rank = rank_of_comm(1);

	for (size_t index = 0; index < 2; index++) {
		struct nccl_kernel_key key = expect_kernel(&rank, index);

		stamp(NCCL_RECORD_KERNEL_START, key, 0, index == 0);
		stamp(NCCL_RECORD_KERNEL_STOP, key, 0, false);
		assert_word(nth(SPAN_COLL, index), SPAN_TIMING, index ? "gpu" : "launch");
		assert_int_equal(delivered(SPAN_KERNEL), index);
	}
}

static void call(const struct rank *rank, struct nccl_arguments arguments)
{
	struct nccl_call_record record = { .comm = rank->comm, .arguments = arguments };

	feed(NCCL_RECORD_CALL, rank->launcher_tid, &record, sizeof(record));
}

/* NCCL lost count before the attach, so nothing has set the clock. */
static void an_earlier_tasks_timestamps_time_nothing(void **state __attribute__((unused)))
{
	struct rank rank = rank_of_comm(1);

	fixture.now_ns += NS_PER_S;
	call(&rank, floats(ALL_REDUCE, 1));

	struct nccl_kernel_key key = expect_kernel(&rank, 0);

	stamp(NCCL_RECORD_KERNEL_START, key, 5 * NS_PER_MS, false);
	stamp(NCCL_RECORD_KERNEL_STOP, key, 4 * NS_PER_MS, false);
	assert_word(nth(SPAN_COLL, 0), SPAN_TIMING, "launch");
}

static void fused_broadcasts_end_gpu_time(void **state __attribute__((unused)))
{
	struct rank rank = rank_of_comm(1);

	fixture.build.version = NCCL_SINCE_FUSED_BROADCASTS;
	fixture.build.abi.layout.kernel_hooks = NCCL_KERNELS_BY_PROXY;
	for (uint64_t index = 0; index < 2; index++) {
		bool is_fused = index;

		call(&rank, floats(BROADCAST, 7));
		if (!is_fused)
			plan_task(&rank, 0xb0, floats(BROADCAST, 7));
		launch(&rank, PLAN(.items = !is_fused));

		struct nccl_kernel_key key = expect_kernel(&rank, index);

		stamp(NCCL_RECORD_KERNEL_START, key, 0, false);
		stamp(NCCL_RECORD_KERNEL_STOP, key, 0, false);
		assert_word(task_of(&rank, 1 + index), SPAN_TIMING, is_fused ? "launch" : "gpu");
	}
}

static void a_call_whose_plan_lists_no_task_is_a_launch(void **state __attribute__((unused)))
{
	struct rank rank = rank_of_comm(1);

	call(&rank, floats(ALL_REDUCE, 7));
	call(&rank, floats(ALL_REDUCE, 8));
	launch(&rank, PLAN(.items = 0));
	plan_task(&rank, 0xa0, floats(ALL_REDUCE, 8));
	launch(&rank, PLAN(.items = 1, .last = true));
	assert_int_equal(delivered(SPAN_COLL), 2);
	assert_word(task_of(&rank, 7), SPAN_TIMING, "launch");
	assert_int_equal(number(task_of(&rank, 7), SPAN_CALL), number(nth(SPAN_API, 0), SPAN_ID));
	assert_int_equal(number(task_of(&rank, 7), SPAN_SEQ), ABSENT);
}

/* A callback has yet to launch the first. */
static void only_the_calls_of_a_captured_plan_are_marked(void **state __attribute__((unused)))
{
	struct rank rank = rank_of_comm(1);

	call(&rank, floats(ALL_REDUCE, 7));
	call(&rank, floats(ALL_REDUCE, 7));
	plan_task(&rank, 0xa0, floats(ALL_REDUCE, 7));
	launch(&rank, PLAN(.items = 1, .last = true, .persistent = true, .deferred = true,
			   .captured = true));
	assert_false(nth(SPAN_API, 0).captured);
	assert_true(nth(SPAN_API, 1).captured);
	assert_int_equal(delivered(SPAN_COLL), 0);
}

static void both_ends_of_a_send_by_a_sibling_are_labelled(void **state __attribute__((unused)))
{
	struct rank rank = rank_of_comm(1);
	struct nccl_planned_op_record planned = {
		.task = 0xa0, .number = 1, .func = SEND, .by_sibling = true
	};
	struct nccl_op_record own = op_of(&rank, 5, 0), carried = op_of(&rank, 5, 1);

	plan_task(&rank, 0xa0, floats(SEND, 3));
	feed(NCCL_RECORD_PLANNED_OP, rank.launcher_tid, &planned, sizeof(planned));
	launch(&rank, PLAN(.items = 2));
	assert_true(nth(SPAN_P2P, 0).pxn);
	assert_word(nth(SPAN_P2P, 0), SPAN_TIMING, "launch");

	own.sends = carried.sends = true;
	carried.proxy.local_rank++;
	start(own);
	stop(own);
	start(carried);
	stop(carried);
	assert_false(nth(SPAN_PROXY, 0).pxn);
	assert_true(nth(SPAN_PROXY, 1).pxn);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_clocks_bounds_hold_the_truth),
		DECODER_TEST(a_late_sighting_does_not_lengthen_a_kernel),
		DECODER_TEST(an_overwritten_timestamp_times_nothing),
		DECODER_TEST(an_earlier_tasks_timestamps_time_nothing),
		DECODER_TEST(fused_broadcasts_end_gpu_time),
		DECODER_TEST(a_call_whose_plan_lists_no_task_is_a_launch),
		DECODER_TEST(only_the_calls_of_a_captured_plan_are_marked),
		DECODER_TEST(both_ends_of_a_send_by_a_sibling_are_labelled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
