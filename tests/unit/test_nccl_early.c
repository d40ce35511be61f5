/* Versions whose plans list no tasks, and those that do not count their collectives. */
#include "nccl_fixture.h"

/* NCCL 2.18's own numbers. */
enum { PATTERN_RING_TWICE = 1, PATTERN_TREE = 6, PATTERN_SEND = 11 };
enum { PEER = 2 };

static struct rank begin(uint32_t version)
{
	fixture.build.version = version;
	number_constants(NCCL_PATTERN_RING, NCCL_PATTERN_TO_ROOT, 0);
	fixture.build.abi.constants[NCCL_PATTERN_TREE] = PATTERN_TREE;
	fixture.build.abi.constants[NCCL_PATTERN_SEND] = PATTERN_SEND;
	return rank_of_comm(1);
}

/* A task's count names it for task_of(). */
static void stage(const struct rank *rank, uint32_t position, uint64_t count)
{
	struct nccl_task_record record = { .address = rank->comm.address,
					   .arguments = floats(REDUCE, count),
					   .called_func = REDUCE,
					   .position = position,
					   .algo = NCCL_UNKNOWN_CHOICE,
					   .proto = NCCL_UNKNOWN_CHOICE };

	feed(NCCL_RECORD_STAGED_COLL, rank->launcher_tid, &record, sizeof(record));
}

static void call_send(const struct rank *rank, uint64_t count)
{
	struct nccl_call_record record = { .comm = rank->comm, .arguments = floats(SEND, count) };

	record.arguments.root = PEER;
	feed(NCCL_RECORD_CALL, rank->launcher_tid, &record, sizeof(record));
}

/* Plans a sending op and returns it as the proxy will report it, with no function. */
static struct nccl_op_record plan_early_op(const struct rank *rank, uint64_t number, int channel,
					   uint8_t pattern)
{
	struct nccl_planned_op_record record = { .task = NCCL_NTH_TASK(number / 2),
						 .number = number,
						 .peer = number % 2 ? PEER : 0,
						 .channel = channel,
						 .pattern = pattern,
						 .proto = LL128 };
	struct nccl_op_record op = op_of(rank, number, 2 * channel + 1);

	feed(NCCL_RECORD_PLANNED_OP, rank->launcher_tid, &record, sizeof(record));
	op.number = number;
	op.func = 0;
	op.bytes = NCCL_UNKNOWN_BYTES;
	return op;
}

static struct span run(struct nccl_op_record op)
{
	start(op);
	stop(op);
	return nth(SPAN_PROXY, delivered(SPAN_PROXY) - 1);
}

TEST(each_plan_takes_its_share_of_the_staged_collectives)
{
	struct rank rank = begin(21903);

	for (uint32_t i = 0; i < 3; i++)
		stage(&rank, i, 10 + i);
	launch(&rank, PLAN(.collectives = 2));

	struct nccl_op_record op = plan_early_op(&rank, 0, 0, PATTERN_TREE);

	launch(&rank, PLAN(.items = 1, .collectives = 1, .last = true));

	struct span ran = run(op);

	assert_child(task_of(&rank, 11), nth(SPAN_GROUP, 0));
	assert_child(task_of(&rank, 12), nth(SPAN_GROUP, 1));
	assert_child(ran, task_of(&rank, 12));
	assert_int_equal(number(ran, SPAN_PEER), PEER);
	assert_int_equal(number(ran, SPAN_BYTES), ABSENT);
	assert_word(task_of(&rank, 11), SPAN_ALGO, "(absent)");
	assert_word(task_of(&rank, 12), SPAN_ALGO, "Tree");
	assert_word(task_of(&rank, 12), SPAN_PROTO, "LL128");
	assert_int_equal(number(task_of(&rank, 12), SPAN_INDEX), 2);
	assert_int_equal(number(task_of(&rank, 12), SPAN_SEQ), ABSENT);
}

TEST(collectives_whose_first_was_missed_are_not_taken_for_others)
{
	struct rank rank = begin(21903);

	stage(&rank, 1, 11);
	call_send(&rank, 5);

	struct nccl_op_record op = plan_early_op(&rank, 0, 0, PATTERN_RING_TWICE);

	launch(&rank, PLAN(.items = 1, .collectives = 1, .last = true));
	assert_int_equal(number(run(op), SPAN_PARENT), ABSENT);
	end_capture();
	assert_int_equal(delivered(SPAN_COLL), 0);
	assert_false(task_of(&rank, 5).unfinished);
}

TEST(sends_to_one_peer_take_their_ops_in_order_across_plans)
{
	struct rank rank = begin(22203);

	for (uint64_t count = 1; count <= 3; count++)
		call_send(&rank, count);

	struct nccl_op_record ops[3] = { plan_early_op(&rank, 3, 0, PATTERN_SEND) };

	ops[1] = plan_early_op(&rank, 5, 0, PATTERN_SEND);
	launch(&rank, PLAN(.items = 2));
	ops[2] = plan_early_op(&rank, 9, 0, PATTERN_SEND);
	launch(&rank, PLAN(.items = 1, .last = true));
	for (size_t i = 0; i < ARRAY_SIZE(ops); i++) {
		struct span ran = run(ops[i]);

		assert_child(ran, task_of(&rank, i + 1));
		assert_false(task_of(&rank, i + 1).partial);
	}
	assert_child(task_of(&rank, 3), nth(SPAN_GROUP, 1));
}

TEST(an_op_that_either_of_two_sends_may_own_is_given_to_neither)
{
	struct rank rank = begin(22203);

	call_send(&rank, 1);
	call_send(&rank, 2);
	plan_early_op(&rank, 3, 0, PATTERN_SEND);
	plan_early_op(&rank, 5, 0, PATTERN_SEND);

	struct nccl_op_record lone = plan_early_op(&rank, 3, 1, PATTERN_SEND);

	launch(&rank, PLAN(.items = 3, .last = true));
	assert_int_equal(number(run(lone), SPAN_PARENT), ABSENT);
	end_capture();
	assert_true(task_of(&rank, 1).partial && task_of(&rank, 2).partial);
}

TEST(a_send_takes_no_op_if_an_earlier_call_was_missed)
{
	struct rank rank = begin(22203);

	call_send(&rank, 2);

	struct nccl_op_record first = plan_early_op(&rank, 3, 0, PATTERN_SEND);

	plan_early_op(&rank, 5, 0, PATTERN_SEND);
	launch(&rank, PLAN(.items = 2, .last = true));
	assert_int_equal(number(run(first), SPAN_PARENT), ABSENT);
	assert_true(task_of(&rank, 2).partial);
}

TEST(a_captured_plan_makes_no_task_and_hidden_ops_make_partial_ones)
{
	struct rank rank = begin(22203);

	stage(&rank, 0, 10);
	call_send(&rank, 1);
	launch(&rank, PLAN(.collectives = 1, .persistent = true, .last = true));
	stage(&rank, 0, 11);
	launch(&rank, PLAN(.collectives = 1, .ops_hidden = true, .last = true));
	assert_int_equal(delivered(SPAN_COLL) + delivered(SPAN_P2P), 1);
	assert_true(task_of(&rank, 11).partial);
}

TEST(on_2_18_1_a_collective_waits_for_each_of_its_channels)
{
	struct rank rank = begin(21801);

	stage(&rank, 0, 10);

	struct nccl_op_record first = plan_early_op(&rank, 0, 0, PATTERN_RING_TWICE);
	struct nccl_op_record second = plan_early_op(&rank, 0, 1, PATTERN_RING_TWICE);

	launch(&rank, PLAN(.items = 2, .collectives = 1, .last = true));
	run(first);
	assert_int_equal(delivered(SPAN_COLL), 0);

	struct span ran = run(second);

	assert_child(ran, task_of(&rank, 10));
}

TEST(a_borrowed_connection_gives_no_peer)
{
	struct rank rank = begin(22203);

	stage(&rank, 0, 10);

	struct nccl_op_record op = plan_early_op(&rank, 0, 0, PATTERN_RING_TWICE);

	launch(&rank, PLAN(.items = 1, .collectives = 1, .borrows = true, .last = true));
	assert_int_equal(number(run(op), SPAN_PEER), ABSENT);
}

TEST(an_index_counts_each_communicator_until_records_are_lost)
{
	struct rank ranks[] = { begin(22501), rank_of_comm(2) };
	const int64_t expected[] = { 0, 0, 1, ABSENT };

	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		if (expected[i] == ABSENT)
			lose_records();
		plan_task(&ranks[i % 2], 0xa0, floats(REDUCE, i));
		launch(&ranks[i % 2], PLAN(.items = 1, .last = true));
		assert_int_equal(number(nth(SPAN_COLL, i), SPAN_INDEX), expected[i]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DECODER_TEST(each_plan_takes_its_share_of_the_staged_collectives),
		DECODER_TEST(collectives_whose_first_was_missed_are_not_taken_for_others),
		DECODER_TEST(sends_to_one_peer_take_their_ops_in_order_across_plans),
		DECODER_TEST(an_op_that_either_of_two_sends_may_own_is_given_to_neither),
		DECODER_TEST(a_send_takes_no_op_if_an_earlier_call_was_missed),
		DECODER_TEST(a_captured_plan_makes_no_task_and_hidden_ops_make_partial_ones),
		DECODER_TEST(on_2_18_1_a_collective_waits_for_each_of_its_channels),
		DECODER_TEST(a_borrowed_connection_gives_no_peer),
		DECODER_TEST(an_index_counts_each_communicator_until_records_are_lost),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
