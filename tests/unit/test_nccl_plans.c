/* How a plan's records become tasks, and how those find their calls. */
#include "nccl_fixture.h"

/* Returns the id of the call's span. */
static int64_t call(const struct rank *rank, struct nccl_arguments arguments)
{
	struct nccl_call_record record = { .comm = rank->comm, .arguments = arguments };
	int64_t id = fixture.timeline.last_id + 1; /* its span may be held back */

	feed(NCCL_RECORD_CALL, rank->launcher_tid, &record, sizeof(record));
	return id;
}

/* Launches a plan with one task and no proxy op, and returns that task. */
static struct span launch_one(const struct rank *rank, struct nccl_arguments arguments)
{
	plan_task(rank, 0xa0, arguments);
	launch(rank, PLAN(.items = 1, .last = true));
	return fixture.spans.items[fixture.spans.count - 2];
}

TEST(a_task_is_described_in_the_words_of_the_trace)
{
	struct rank rank = rank_of_comm(1);
	struct nccl_arguments arguments = floats(REDUCE, 1000);

	arguments.root = 3;

	struct span task = launch_one(&rank, arguments);

	assert_string_equal(task.name, "ncclReduce");
	assert_word(task, SPAN_LIB, "nccl");
	assert_word(task, SPAN_OP, "reduce");
	assert_word(task, SPAN_DTYPE, "float32");
	assert_word(task, SPAN_ALGO, "Ring");
	assert_word(task, SPAN_PROTO, "Simple");
	assert_int_equal(number(task, SPAN_COMM), rank.comm.hash);
	assert_int_equal(number(task, SPAN_RANK), 1);
	assert_int_equal(number(task, SPAN_NRANKS), 4);
	assert_int_equal(number(task, SPAN_BYTES), 4000);
	assert_int_equal(number(task, SPAN_ROOT), 3);
	assert_int_equal(number(task, SPAN_CHANNELS), 2);
	assert_int_equal(number(task, SPAN_PEER), ABSENT);
}

TEST(a_communicator_is_announced_once_for_each_rank)
{
	struct rank rank = rank_of_comm(1);

	rank.comm.bus_id = 0x1cb1f7;
	call(&rank, floats(ALL_REDUCE, 1));
	launch_one(&rank, floats(ALL_REDUCE, 1));
	rank.comm.rank = 2;
	launch_one(&rank, floats(ALL_REDUCE, 1));
	assert_int_equal(fixture.comms.count, 2);
	assert_string_equal(fixture.comms.items[0].bus_id, "0001:cb:1f.7");
	assert_int_equal(fixture.comms.items[1].rank, 2);
}

TEST(seq_counts_all_collectives_and_op_seq_those_of_one_function)
{
	static const struct {
		uint32_t func;
		int64_t seq, op_seq;
	} tasks[] = { { ALL_REDUCE, 110, 100 },
		      { BROADCAST, 111, 7 },
		      { ALL_REDUCE, 112, 101 },
		      { SEND, ABSENT, ABSENT } };
	struct rank rank = rank_of_comm(1);

	for (size_t i = 0; i < ARRAY_SIZE(tasks); i++)
		plan_task(&rank, 0xa0 + i, floats(tasks[i].func, i));
	launch(&rank, PLAN(.items = 4, .launched = { 7, 3, 0, 0, 100 }));
	for (size_t i = 0; i < ARRAY_SIZE(tasks); i++) {
		assert_int_equal(number(task_of(&rank, i), SPAN_SEQ), tasks[i].seq);
		assert_int_equal(number(task_of(&rank, i), SPAN_OP_SEQ), tasks[i].op_seq);
	}
}

TEST(a_plan_with_a_missing_item_is_dropped_and_spoils_no_other)
{
	struct rank rank = rank_of_comm(1);

	plan_task(&rank, 0xa0, floats(ALL_REDUCE, 1));
	launch(&rank, PLAN(.items = 2));
	launch(&rank, PLAN(.items = 1));
	assert_int_equal(fixture.spans.count, 0);
	assert_int_equal(number(launch_one(&rank, floats(ALL_REDUCE, 2)), SPAN_COUNT), 2);
	assert_int_equal(delivered(SPAN_COLL), 1);
}

TEST(a_loss_forgets_calls_and_half_read_plans)
{
	struct rank rank = rank_of_comm(1);

	call(&rank, floats(ALL_REDUCE, 1));
	plan_task(&rank, 0xa0, floats(ALL_REDUCE, 1));
	lose_records();

	int64_t id = call(&rank, floats(ALL_REDUCE, 1));

	assert_int_equal(number(launch_one(&rank, floats(ALL_REDUCE, 1)), SPAN_CALL), id);
	assert_int_equal(delivered(SPAN_COLL), 1);
}

TEST(two_threads_can_launch_at_once)
{
	struct rank ranks[] = { rank_of_comm(1), rank_of_comm(2) };
	int64_t calls[2];

	for (int i = 0; i < 2; i++)
		calls[i] = call(&ranks[i], floats(ALL_REDUCE, 9));
	for (int i = 0; i < 2; i++)
		plan_task(&ranks[i], 0xa0 + i, floats(ALL_REDUCE, 9));
	for (int i = 0; i < 2; i++)
		plan_op(&ranks[i], 0xa0 + i, op_of(&ranks[i], 0, 0));
	for (int i = 1; i >= 0; i--)
		launch(&ranks[i], PLAN(.items = 2, .last = true));
	for (int i = 0; i < 2; i++)
		start(op_of(&ranks[i], 0, 0));
	for (int i = 0; i < 2; i++) {
		stop(op_of(&ranks[i], 0, 0));
		assert_child(nth(SPAN_PROXY, i), task_of(&ranks[i], 9));
		assert_int_equal(number(task_of(&ranks[i], 9), SPAN_CALL), calls[i]);
	}
}

TEST(capturing_a_graph_is_not_a_run)
{
	struct rank rank = rank_of_comm(1);

	call(&rank, floats(ALL_REDUCE, 8));
	plan_task(&rank, 0xa0, floats(ALL_REDUCE, 8));
	launch(&rank, PLAN(.items = 1, .persistent = true, .last = true));
	assert_int_equal(fixture.spans.count, 1);

	int64_t id = call(&rank, floats(ALL_REDUCE, 8));

	assert_int_equal(number(launch_one(&rank, floats(ALL_REDUCE, 8)), SPAN_CALL), id);
}

/* Each replay has the same task at the same address, and a new op number. */
static void replay(const struct rank *rank, uint64_t index)
{
	plan_task(rank, 0xa0, floats(ALL_REDUCE, 8));
	plan_op(rank, 0xa0, op_of(rank, index, 0));
	launch(rank, PLAN(.items = 2, .persistent = true, .deferred = true, .last = true));
}

TEST(each_replay_is_a_task_with_no_seq_and_no_call)
{
	struct rank rank = rank_of_comm(1);

	call(&rank, floats(ALL_REDUCE, 8));
	for (int i = 0; i < 3; i++)
		replay(&rank, i);
	for (int i = 0; i < 3; i++) {
		int64_t start_ns = start(op_of(&rank, i, 0)), stop_ns = stop(op_of(&rank, i, 0));
		struct span task = nth(SPAN_COLL, i);

		assert_span(task, start_ns, stop_ns, WHOLE);
		assert_child(nth(SPAN_PROXY, i), task);
		assert_int_equal(number(task, SPAN_SEQ), ABSENT);
		assert_int_equal(number(task, SPAN_OP_SEQ), ABSENT);
		assert_int_equal(number(task, SPAN_CALL), ABSENT);
	}
}

/* A plan with proxy ops is not seen at its capture, so nothing claims the captured call. */
TEST(a_captured_call_is_not_given_to_a_later_eager_task)
{
	struct rank rank = rank_of_comm(1);

	call(&rank, floats(ALL_REDUCE, 8));
	replay(&rank, 0);
	call(&rank, floats(ALL_REDUCE, 8));
	assert_int_equal(number(launch_one(&rank, floats(ALL_REDUCE, 8)), SPAN_CALL), ABSENT);
}

TEST(deferred_plans_find_their_calls_after_later_calls_were_made)
{
	struct rank rank = rank_of_comm(1);
	int64_t calls[3];

	for (int i = 0; i < 3; i++)
		calls[i] = call(&rank, floats(ALL_REDUCE, 8 + i));
	for (int i = 0; i < 3; i++) {
		plan_task(&rank, 0xa0, floats(ALL_REDUCE, 8 + i));
		launch(&rank, PLAN(.items = 1, .deferred = true, .last = true));
		assert_int_equal(number(nth(SPAN_COLL, i), SPAN_CALL), calls[i]);
	}
}

TEST(sorted_tasks_find_their_calls_across_plans_and_the_oldest_goes_first)
{
	static const struct nccl_arguments called[] = {
		{ 0x1000, 0x2000, 10, REDUCE, FLOAT32, 0 },
		{ 0x1000, 0x2000, 99, REDUCE, FLOAT32, 0 },
		{ 0x1000, 0x2000, 10, REDUCE, FLOAT32, 0 },
		{ 0x3000, 0x2000, 10, REDUCE, FLOAT32, 0 },
		{ 0x1000, 0x3000, 10, REDUCE, FLOAT32, 0 },
		{ 0x1000, 0x2000, 10, REDUCE, FLOAT32, 2 },
		{ 0x1000, 0x2000, 10, ALL_REDUCE, FLOAT32, 0 },
	};
	static const int launched[] = { 1, 6, 5, 4, 3, 0, 2 };
	struct rank rank = rank_of_comm(1);
	int64_t calls[ARRAY_SIZE(called)];

	for (size_t i = 0; i < ARRAY_SIZE(called); i++)
		calls[i] = call(&rank, called[i]);
	for (size_t i = 0; i < ARRAY_SIZE(called); i++) {
		plan_task(&rank, 0xa0, called[launched[i]]);
		launch(&rank, PLAN(.items = 1, .last = i + 1 == ARRAY_SIZE(called)));
		assert_int_equal(number(nth(SPAN_COLL, i), SPAN_CALL), calls[launched[i]]);
	}
}

TEST(a_call_that_made_no_task_is_not_given_to_a_later_one)
{
	struct rank rank = rank_of_comm(1);

	call(&rank, floats(ALL_REDUCE, 1));
	launch_one(&rank, floats(ALL_REDUCE, 2));
	assert_int_equal(number(launch_one(&rank, floats(ALL_REDUCE, 1)), SPAN_CALL), ABSENT);
}

TEST(an_all_gather_is_in_bytes_only_where_its_call_was_not_seen)
{
	struct rank rank = rank_of_comm(1);
	struct nccl_arguments inner = floats(ALL_GATHER, 400);

	inner.dtype = INT8;

	struct span unseen = launch_one(&rank, inner);

	call(&rank, floats(ALL_GATHER, 100));

	struct span seen = launch_one(&rank, inner);

	assert_word(unseen, SPAN_DTYPE, "int8");
	assert_int_equal(number(unseen, SPAN_COUNT), 400);
	assert_word(seen, SPAN_DTYPE, "float32");
	assert_int_equal(number(seen, SPAN_COUNT), 100);
	assert_int_equal(number(seen, SPAN_BYTES), 400);
}

/* Launches one send or receive of an all-to-all, and returns the id of its call. */
static int64_t launch_piece(const struct rank *rank, struct nccl_arguments whole, uint32_t func,
			    int peer)
{
	uint64_t buffer = (func == SEND ? whole.input : whole.output) + peer * whole.count * 4;
	struct nccl_task_record piece = {
		.arguments = { 0, buffer, whole.count, func, FLOAT32, peer },
		.called_func = ALL_TO_ALL,
	};

	feed(NCCL_RECORD_P2P, rank->launcher_tid, &piece, sizeof(piece));
	launch(rank, PLAN(.items = 1));
	return number(nth(SPAN_P2P, delivered(SPAN_P2P) - 1), SPAN_CALL);
}

TEST(the_pieces_of_a_split_call_all_name_it)
{
	struct rank rank = rank_of_comm(1);
	struct nccl_arguments wholes[] = { { 0x1000, 0x2000, 16, ALL_TO_ALL, FLOAT32, 0 },
					   { 0x2000, 0x1000, 16, ALL_TO_ALL, FLOAT32, 0 } };
	int64_t calls[2];

	for (int i = 0; i < 2; i++)
		calls[i] = call(&rank, wholes[i]);
	for (int peer = 0; peer < rank.comm.nranks; peer++)
		for (int i = 0; i < 2; i++) {
			assert_int_equal(launch_piece(&rank, wholes[i], SEND, peer), calls[i]);
			assert_int_equal(launch_piece(&rank, wholes[i], RECV, peer), calls[i]);
		}
}

TEST(a_piece_that_fits_two_split_calls_names_the_older)
{
	struct rank rank = rank_of_comm(1);
	int64_t older = call(&rank, floats(ALL_TO_ALL, 16));
	int64_t newer = call(&rank, floats(ALL_TO_ALL, 16));

	assert_int_equal(launch_piece(&rank, floats(ALL_TO_ALL, 16), SEND, 2), older);
	assert_int_equal(launch_piece(&rank, floats(ALL_TO_ALL, 16), SEND, 2), newer);
	assert_int_equal(launch_piece(&rank, floats(ALL_TO_ALL, 16), SEND, 3), older);
}

TEST(what_is_unknown_in_a_call_is_absent)
{
	static const struct {
		uint32_t func, dtype;
		uint64_t count;
		const char *op, *dtype_word;
		int64_t shown_count;
	} cases[] = {
		{ UNHEARD_OF, FLOAT32, 5, "(absent)", "(absent)", ABSENT },
		{ NCCL_ABSENT, FLOAT32, 5, "(absent)", "(absent)", ABSENT },
		{ ALL_REDUCE, UNHEARD_OF, 5, "allreduce", "(absent)", 5 },
		{ ALL_REDUCE, FLOAT32, INT64_C(1) << 61, "allreduce", "float32", INT64_C(1) << 61 },
		{ ALL_REDUCE, INT8, UINT64_MAX, "allreduce", "int8", ABSENT },
	};
	struct rank rank = rank_of_comm(1);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		call(&rank, (struct nccl_arguments){ .count = cases[i].count,
						     .func = cases[i].func,
						     .dtype = cases[i].dtype });
		launch(&rank, PLAN(.last = false));

		struct span span = nth(SPAN_API, i);

		assert_word(span, SPAN_OP, cases[i].op);
		assert_word(span, SPAN_DTYPE, cases[i].dtype_word);
		assert_int_equal(number(span, SPAN_COUNT), cases[i].shown_count);
		assert_int_equal(number(span, SPAN_BYTES), ABSENT);
	}
}

TEST(a_call_with_a_bad_communicator_names_none)
{
	call(&(struct rank){ 0 }, floats(ALL_REDUCE, 5));
	assert_int_equal(number(nth(SPAN_API, 0), SPAN_COMM), ABSENT);
	assert_int_equal(number(nth(SPAN_API, 0), SPAN_RANK), ABSENT);
	assert_int_equal(fixture.comms.count, 0);
}

TEST(what_is_unknown_in_a_task_is_absent)
{
	struct rank rank = rank_of_comm(1);
	struct nccl_task_record record = { .arguments = floats(UNHEARD_OF, 5),
					   .algo = RING + 1,
					   .proto = 255 };

	feed(NCCL_RECORD_COLL, rank.launcher_tid, &record, sizeof(record));
	launch(&rank, PLAN(.items = 1));

	struct span task = nth(SPAN_COLL, 0);

	assert_word(task, SPAN_OP, "(absent)");
	assert_word(task, SPAN_ALGO, "(absent)");
	assert_word(task, SPAN_PROTO, "(absent)");
	assert_int_equal(number(task, SPAN_CHANNELS), ABSENT);
	assert_int_equal(number(task, SPAN_SEQ), ABSENT);
}

TEST(short_records_and_unknown_kinds_are_ignored)
{
	static const size_t sizes[NCCL_RECORD_KINDS] = {
		[NCCL_RECORD_CALL] = sizeof(struct nccl_call_record),
		[NCCL_RECORD_COLL] = sizeof(struct nccl_task_record),
		[NCCL_RECORD_P2P] = sizeof(struct nccl_task_record),
		[NCCL_RECORD_STAGED_COLL] = sizeof(struct nccl_task_record),
		[NCCL_RECORD_PLANNED_OP] = sizeof(struct nccl_planned_op_record),
		[NCCL_RECORD_PLAN] = sizeof(struct nccl_plan_record),
		[NCCL_RECORD_OP_START] = sizeof(struct nccl_op_record),
		[NCCL_RECORD_OP_STOP] = sizeof(struct nccl_op_record),
		[NCCL_RECORD_STEP_STATE] = sizeof(struct nccl_step_record),
		[NCCL_RECORD_STEP_STOP] = sizeof(struct nccl_step_record),
		[NCCL_RECORD_CONTROL] = sizeof(struct nccl_control_record),
		[NCCL_RECORD_WORK_COUNTERS] = sizeof(struct nccl_work_counters_record),
		[NCCL_RECORD_KERNEL_START] = sizeof(struct nccl_kernel_record),
		[NCCL_RECORD_KERNEL_STOP] = sizeof(struct nccl_kernel_record),
	};
	static const char zeros[1024];
	struct rank rank = rank_of_comm(1);

	plan_task(&rank, 0xa0, floats(ALL_REDUCE, 1));
	for (uint32_t kind = 0; kind < NCCL_RECORD_KINDS; kind++) {
		check(sizes[kind], "kind %u needs its size here", kind);
		feed(kind, rank.launcher_tid, zeros, sizeof(struct record_header));
		feed(kind, rank.launcher_tid, zeros, sizes[kind] - 1);
	}
	feed(NCCL_RECORD_KINDS, rank.launcher_tid, zeros, sizeof(zeros));
	feed(UINT32_MAX, rank.launcher_tid, zeros, sizeof(zeros));
	launch(&rank, PLAN(.items = 1));
	end_capture();
	assert_int_equal(delivered(SPAN_COLL), 1);
	assert_int_equal(fixture.spans.count, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DECODER_TEST(a_task_is_described_in_the_words_of_the_trace),
		DECODER_TEST(a_communicator_is_announced_once_for_each_rank),
		DECODER_TEST(seq_counts_all_collectives_and_op_seq_those_of_one_function),
		DECODER_TEST(a_plan_with_a_missing_item_is_dropped_and_spoils_no_other),
		DECODER_TEST(a_loss_forgets_calls_and_half_read_plans),
		DECODER_TEST(two_threads_can_launch_at_once),
		DECODER_TEST(capturing_a_graph_is_not_a_run),
		DECODER_TEST(each_replay_is_a_task_with_no_seq_and_no_call),
		DECODER_TEST(a_captured_call_is_not_given_to_a_later_eager_task),
		DECODER_TEST(deferred_plans_find_their_calls_after_later_calls_were_made),
		DECODER_TEST(sorted_tasks_find_their_calls_across_plans_and_the_oldest_goes_first),
		DECODER_TEST(a_call_that_made_no_task_is_not_given_to_a_later_one),
		DECODER_TEST(an_all_gather_is_in_bytes_only_where_its_call_was_not_seen),
		DECODER_TEST(the_pieces_of_a_split_call_all_name_it),
		DECODER_TEST(a_piece_that_fits_two_split_calls_names_the_older),
		DECODER_TEST(what_is_unknown_in_a_call_is_absent),
		DECODER_TEST(a_call_with_a_bad_communicator_names_none),
		DECODER_TEST(what_is_unknown_in_a_task_is_absent),
		DECODER_TEST(short_records_and_unknown_kinds_are_ignored),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
