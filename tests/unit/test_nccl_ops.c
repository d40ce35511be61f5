/* A proxy's ops, their steps, and what it does between them. */
#include "nccl_fixture.h"

enum { DONE = -1 };

static struct nccl_op_record op_with(bool sends, int steps, int slice_steps)
{
	struct rank rank = rank_of_comm(1);
	struct nccl_op_record op = op_of(&rank, 0, sends);

	op.steps = steps;
	op.slice_steps = slice_steps;
	op.chunk_size = 1024;
	return op;
}

static int64_t step(struct nccl_op_record op, int raw_step, int state, uint64_t bytes)
{
	struct nccl_step_record record = { .sub = op.sub,
					   .bytes = bytes,
					   .step = raw_step,
					   .slice_steps = op.slice_steps,
					   .state = state,
					   .sends = op.sends };

	return feed(state == DONE ? NCCL_RECORD_STEP_STOP : NCCL_RECORD_STEP_STATE, op.header.tid,
		    &record, sizeof(record));
}

static int64_t control(uint32_t tid, int state, int appended)
{
	struct nccl_control_record record = { .state = state, .appended = appended };

	return feed(NCCL_RECORD_CONTROL, tid, &record, sizeof(record));
}

TEST(bytes_are_a_difference_of_running_totals_up_to_2_26)
{
	static const uint64_t totals[] = { 5000, 5300, 9300 };
	struct nccl_op_record op = op_with(true, 4, 1);

	fixture.build.version = 22606;
	for (int i = 0; i < 2; i++) {
		op.bytes = totals[i];
		start(op);
		op.bytes = totals[i + 1];
		stop(op);
	}
	stop(op); /* with no start to take the difference from */
	assert_int_equal(number(nth(SPAN_PROXY, 0), SPAN_BYTES), 300);
	assert_int_equal(number(nth(SPAN_PROXY, 1), SPAN_BYTES), 4000);
	assert_int_equal(number(nth(SPAN_PROXY, 2), SPAN_BYTES), ABSENT);
}

TEST(from_2_27_bytes_need_the_size_of_every_step)
{
	static const struct {
		int steps, seen;
		int64_t bytes;
	} cases[] = { { 1, 0, 70 }, { 3, 0, ABSENT }, { 3, 2, ABSENT }, { 3, 3, 100 + 100 + 70 } };

	fixture.build.version = 22700;
	for (size_t i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
		struct nccl_op_record op = op_with(i % 2, cases[i / 2].steps, 1);

		op.bytes = 9999;
		start(op);
		for (int s = 0; s < cases[i / 2].seen; s++) {
			step(op, s, op.sends ? SEND_GPU_WAIT : RECV_WAIT, 9999);
			step(op, s, op.sends ? SEND_WAIT : RECV_FLUSH_WAIT, s < 2 ? 100 : 70);
		}
		op.bytes = 70;
		stop(op);
		assert_int_equal(number(nth(SPAN_PROXY, i), SPAN_BYTES), cases[i / 2].bytes);
	}
}

TEST(overlapping_steps_have_their_own_phases_and_are_counted_in_slices)
{
	static const int states[] = { RECV_WAIT, RECV_FLUSH_WAIT, RECV_GPU_WAIT, DONE };
	static const char *const names[] = { "RecvWait", "RecvFlushWait", "RecvGpuWait" };
	struct nccl_op_record op = op_with(false, 8, 2);
	int64_t times_ns[4][4];

	start(op);
	for (int phase = 0; phase < 4; phase++)
		for (int s = 0; s < 4; s++)
			times_ns[phase][s] = step(op, 2 * s, states[phase], 0);
	stop(op);
	assert_int_equal(number(nth(SPAN_PROXY, 0), SPAN_STEPS), 4);
	assert_int_equal(number(nth(SPAN_PROXY, 0), SPAN_CHUNK_SIZE), 2048);
	assert_int_equal(delivered(SPAN_STEP), 12);
	for (int phase = 0; phase < 3; phase++)
		for (int s = 0; s < 4; s++) {
			struct span span = nth(SPAN_STEP, 4 * phase + s);

			assert_string_equal(span.name, names[phase]);
			assert_span(span, times_ns[phase][s], times_ns[phase + 1][s], WHOLE);
			assert_int_equal(number(span, SPAN_STEP_INDEX), s);
			assert_child(span, nth(SPAN_PROXY, 0));
		}
}

TEST(a_step_in_flight_at_the_attach_is_partial_and_so_is_its_op)
{
	struct nccl_op_record op = op_with(true, 20, 1);
	int64_t sent_ns = step(op, 17, SEND_WAIT, 0), done_ns = step(op, 17, DONE, 0);
	int64_t stop_ns = stop(op);

	assert_string_equal(nth(SPAN_STEP, 0).name, "SendGpuWait");
	assert_span(nth(SPAN_STEP, 0), 0, sent_ns, PARTIAL);
	assert_string_equal(nth(SPAN_STEP, 1).name, "SendWait");
	assert_span(nth(SPAN_STEP, 1), sent_ns, done_ns, WHOLE);
	assert_span(nth(SPAN_PROXY, 0), 0, stop_ns, PARTIAL);
	assert_child(nth(SPAN_STEP, 0), nth(SPAN_PROXY, 0));
}

TEST(an_open_phase_is_partial_at_a_stop_and_unfinished_at_the_end)
{
	struct nccl_op_record op = op_with(true, 1, 1);

	for (int i = 0; i < 2; i++) {
		start(op);

		int64_t from_ns = step(op, 0, SEND_GPU_WAIT, 0);
		int64_t until_ns = i ? end_capture() : stop(op);

		assert_span(nth(SPAN_STEP, i), from_ns, until_ns, i ? UNFINISHED : PARTIAL);
	}
}

TEST(other_states_and_steps_past_the_last_change_nothing)
{
	struct nccl_op_record op = op_with(true, 1, 1);

	start(op);

	int64_t from_ns = step(op, 0, SEND_GPU_WAIT, 0);

	step(op, 0, SEND_PEER_WAIT, 0);
	step(op, 0, RECV_WAIT, 0);
	step(op, 0, UNHEARD_OF, 0);
	step(op, 1, SEND_WAIT, 0);
	control(1, UNHEARD_OF, 0);

	int64_t end_ns = end_capture();

	assert_span(nth(SPAN_STEP, 0), from_ns, end_ns, UNFINISHED);
	assert_int_equal(fixture.spans.count, 2);
}

TEST(an_op_whose_memory_is_reused_was_aborted)
{
	struct nccl_op_record op = op_with(true, 1, 1);
	int64_t first_ns = start(op), second_ns = start(op), stop_ns = stop(op);

	assert_span(nth(SPAN_PROXY, 0), first_ns, first_ns, UNFINISHED);
	assert_span(nth(SPAN_PROXY, 1), second_ns, stop_ns, WHOLE);
}

TEST(each_proxy_thread_has_its_own_activities)
{
	int64_t idle_ns = control(1, IDLE, 0), append_ns = control(1, APPEND, 99);
	int64_t active_ns = control(2, ACTIVE, 0), appended_ns = control(1, APPEND_END, 6);
	int64_t end_ns = end_capture();

	assert_string_equal(nth(SPAN_CTRL, 0).name, "Idle");
	assert_span(nth(SPAN_CTRL, 0), 0, active_ns, PARTIAL);
	assert_string_equal(nth(SPAN_CTRL, 1).name, "Append");
	assert_span(nth(SPAN_CTRL, 1), append_ns, appended_ns, WHOLE);
	assert_int_equal(number(nth(SPAN_CTRL, 1), SPAN_APPENDED), 6);
	assert_span(nth(SPAN_CTRL, 2), idle_ns, end_ns, UNFINISHED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DECODER_TEST(bytes_are_a_difference_of_running_totals_up_to_2_26),
		DECODER_TEST(from_2_27_bytes_need_the_size_of_every_step),
		DECODER_TEST(overlapping_steps_have_their_own_phases_and_are_counted_in_slices),
		DECODER_TEST(a_step_in_flight_at_the_attach_is_partial_and_so_is_its_op),
		DECODER_TEST(an_open_phase_is_partial_at_a_stop_and_unfinished_at_the_end),
		DECODER_TEST(other_states_and_steps_past_the_last_change_nothing),
		DECODER_TEST(an_op_whose_memory_is_reused_was_aborted),
		DECODER_TEST(each_proxy_thread_has_its_own_activities),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
