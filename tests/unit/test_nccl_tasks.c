/* When a task ends, and which proxy ops are its own. */
#include "nccl_fixture.h"

enum { PROXIES = 3, CONNECTIONS = 6, COLLECTIVES = 120, SEEDS = 150 };

struct collective {
	unsigned uses; /* bits by connection */
	int ops_left;
	int64_t launch_ns, start_ns, end_ns;
	int64_t parent; /* as its ops name it */
	bool delivered;
};

struct active_op {
	size_t collective;
	int connection;
	bool started;
};

/*
 * A model of NCCL's proxy. It takes in whole collectives, in order, and then makes a pass over
 * the op at the head of each busy connection. An op starts on one pass and stops on a later one.
 */
struct proxy {
	struct rank rank;
	struct collective collectives[COLLECTIVES];
	size_t launched, taken_in;
	size_t due; /* the collectives before this one were over before the last pass began */
	struct active_op active[CONNECTIONS];
	size_t active_count;
	uint64_t slowness[CONNECTIONS];
	size_t spans_checked;
};

/* Each task must be delivered once, after its last op, and span exactly its ops. */
static void check_new_tasks(struct proxy *proxy)
{
	for (; proxy->spans_checked < fixture.spans.count; proxy->spans_checked++) {
		struct span task = fixture.spans.items[proxy->spans_checked];

		if (task.category != SPAN_COLL ||
		    number(task, SPAN_COMM) != (int64_t)proxy->rank.comm.hash)
			continue;

		struct collective *truth = &proxy->collectives[number(task, SPAN_COUNT)];

		assert_false(truth->delivered);
		truth->delivered = true;
		assert_int_equal(truth->ops_left, 0);
		if (!truth->uses) {
			assert_span(task, truth->launch_ns, truth->launch_ns, WHOLE);
			assert_word(task, SPAN_TIMING, "launch");
			continue;
		}
		assert_span(task, truth->start_ns, truth->end_ns, WHOLE);
		assert_word(task, SPAN_TIMING, "network");
		assert_int_equal(number(task, SPAN_ID), truth->parent);
		assert_int_equal(number(task, SPAN_QUEUED_NS), truth->start_ns - truth->launch_ns);
	}
}

static void check_due_tasks(struct proxy *proxy)
{
	check_new_tasks(proxy);
	for (size_t i = 0; i < proxy->due; i++)
		check(proxy->collectives[i].delivered, "collective %zu is overdue", i);
}

static void launch_next(struct proxy *proxy)
{
	size_t index = proxy->launched++;
	struct collective *collective = &proxy->collectives[index];

	collective->uses = random_below(1 << CONNECTIONS);
	if (one_in(2))
		collective->uses &= random_bits();
	collective->ops_left = __builtin_popcount(collective->uses);
	if (collective->uses) {
		collective->launch_ns = launch_all_reduce(&proxy->rank, index);
	} else {
		plan_task(&proxy->rank, 0xa0, floats(ALL_REDUCE, index));
		collective->launch_ns = launch(&proxy->rank, PLAN(.items = 1, .last = true));
	}
}

static void take_in_next(struct proxy *proxy)
{
	size_t index = proxy->taken_in++;
	unsigned idle = proxy->collectives[index].uses;

	for (size_t i = 0; i < proxy->active_count; i++)
		idle &= ~(1u << proxy->active[i].connection);
	for (int connection = 0; connection < CONNECTIONS; connection++)
		if (idle >> connection & 1)
			proxy->active[proxy->active_count++] =
				(struct active_op){ index, connection, false };
}

/* Returns whether the connection is still busy. */
static bool progress(struct proxy *proxy, struct active_op *op)
{
	struct collective *collective = &proxy->collectives[op->collective];
	struct nccl_op_record record = op_of(&proxy->rank, op->collective, op->connection);
	size_t next = op->collective + 1, op_span = fixture.spans.count;

	if (!op->started) {
		int64_t start_ns = start(record);

		collective->start_ns = collective->start_ns ?: start_ns;
		op->started = true;
		return true;
	}
	if (!one_in(proxy->slowness[op->connection]))
		return true;
	while (next < proxy->taken_in && !(proxy->collectives[next].uses >> op->connection & 1))
		next++;
	record.awaited = next < proxy->taken_in;
	collective->end_ns = stop(record);
	collective->ops_left--;

	check(fixture.spans.count > op_span, "a stop delivered nothing");
	int64_t parent = number(fixture.spans.items[op_span], SPAN_PARENT);

	collective->parent = collective->parent ?: parent;
	assert_int_equal(parent, collective->parent);
	check_due_tasks(proxy);
	*op = (struct active_op){ next, op->connection, false };
	return record.awaited;
}

static void make_pass(struct proxy *proxy, bool ticks)
{
	size_t over = 0, kept = 0;

	while (over < proxy->launched && !proxy->collectives[over].ops_left)
		over++;
	while (proxy->taken_in < proxy->launched && !one_in(3))
		take_in_next(proxy);
	for (size_t i = 0; i < proxy->active_count; i++) {
		if (progress(proxy, &proxy->active[i]))
			proxy->active[kept++] = proxy->active[i];
		if (ticks && one_in(4)) {
			tick();
			check_due_tasks(proxy);
		}
	}
	proxy->active_count = kept;
	proxy->due = over;
}

/* All the proxies use the same op numbers, and two are one thread that serves two local ranks. */
static void run_proxies(uint64_t seed)
{
	struct proxy proxies[PROXIES] = { 0 };
	uint64_t launch_odds = 1 + seed % 15;

	random_state = seed;
	for (int i = 0; i < PROXIES; i++) {
		proxies[i].rank = rank_of_comm(i + 1);
		for (int connection = 0; connection < CONNECTIONS; connection++)
			proxies[i].slowness[connection] = 1 + random_below(6);
	}
	proxies[1].rank.proxy = (struct nccl_proxy_id){ proxies[0].rank.proxy.pthread, 1 };
	proxies[1].rank.proxy_tid = proxies[0].rank.proxy_tid;

	for (bool busy = true; busy;) {
		busy = false;
		for (struct proxy *proxy = proxies; proxy < proxies + PROXIES; proxy++) {
			while (proxy->launched < COLLECTIVES && one_in(launch_odds))
				launch_next(proxy);
			make_pass(proxy, seed % 2);
			busy |= proxy->taken_in < COLLECTIVES || proxy->active_count;
		}
	}
	for (struct proxy *proxy = proxies; proxy < proxies + PROXIES; proxy++) {
		proxy->due = COLLECTIVES;
		check_due_tasks(proxy);
	}
}

TEST(collectives_span_their_ops_and_come_promptly_on_any_schedule)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		run_proxies(seed);
		fixture_close(state);
		fixture_open(state);
	}
}

TEST(a_collective_waits_for_its_first_op_however_long_that_takes)
{
	struct rank rank = rank_of_comm(1);
	int64_t launch_ns = launch_all_reduce(&rank, 0);

	fixture.now_ns += 3600 * NS_PER_S;
	tick();
	assert_int_equal(fixture.spans.count, 0);

	int64_t start_ns = start(op_of(&rank, 0, 0)), stop_ns = stop(op_of(&rank, 0, 0));

	assert_span(task_of(&rank, 0), start_ns, stop_ns, WHOLE);
	assert_int_equal(number(task_of(&rank, 0), SPAN_QUEUED_NS), start_ns - launch_ns);
}

TEST(a_collective_whose_ops_ran_elsewhere_ends_with_the_next_one)
{
	struct rank rank = rank_of_comm(1);
	int64_t launch_ns = launch_all_reduce(&rank, 0);

	launch_all_reduce(&rank, 1);
	start(op_of(&rank, 1, 0));
	stop(op_of(&rank, 1, 0));
	assert_span(task_of(&rank, 0), launch_ns, launch_ns, WHOLE);
	assert_word(task_of(&rank, 0), SPAN_TIMING, "launch");
	assert_int_equal(number(task_of(&rank, 0), SPAN_QUEUED_NS), ABSENT);
}

TEST(a_group_spans_its_tasks)
{
	struct rank rank = rank_of_comm(1);

	plan_task(&rank, 0xa0, floats(ALL_REDUCE, 0));
	plan_task(&rank, 0xb0, floats(ALL_REDUCE, 1));
	plan_op(&rank, 0xa0, op_of(&rank, 0, 0));
	plan_op(&rank, 0xb0, op_of(&rank, 1, 1));
	launch(&rank, PLAN(.items = 4));

	int64_t start_ns = start(op_of(&rank, 0, 0));

	start(op_of(&rank, 1, 1));
	stop(op_of(&rank, 1, 1));

	int64_t stop_ns = stop(op_of(&rank, 0, 0));

	assert_int_equal(delivered(SPAN_GROUP), 1);
	assert_span(nth(SPAN_GROUP, 0), start_ns, stop_ns, WHOLE);
	assert_child(task_of(&rank, 0), nth(SPAN_GROUP, 0));
	assert_child(task_of(&rank, 1), nth(SPAN_GROUP, 0));
}

/* One batch gives all of these the same number. */
TEST(sends_and_receives_are_told_apart_by_direction_peer_and_channel)
{
	static const struct {
		int task, func, peer, channel;
	} plan[] = { { 0, SEND, 2, 0 }, { 1, RECV, 2, 0 }, { 2, SEND, 3, 0 }, { 0, SEND, 2, 1 } };
	struct rank rank = rank_of_comm(1);
	struct nccl_op_record ops[4];
	int64_t start_ns[4], stop_ns[4];

	for (int i = 0; i < 3; i++)
		plan_task(&rank, 0xa0 + i, floats(plan[i].func, i));
	for (int i = 0; i < 4; i++) {
		ops[i] = op_of(&rank, 0, i);
		ops[i].number = 7;
		ops[i].func = plan[i].func;
		ops[i].peer = plan[i].peer;
		ops[i].channel = plan[i].channel;
		plan_op(&rank, 0xa0 + plan[i].task, ops[i]);
	}
	launch(&rank, PLAN(.items = 7));
	for (int i = 0; i < 4; i++) {
		start_ns[i] = start(ops[i]);
		stop_ns[i] = stop(ops[i]);
	}
	for (int i = 0; i < 4; i++)
		assert_child(nth(SPAN_PROXY, i), task_of(&rank, plan[i].task));
	assert_span(task_of(&rank, 0), start_ns[0], stop_ns[3], WHOLE);
	assert_span(task_of(&rank, 1), start_ns[1], stop_ns[1], WHOLE);
}

TEST(a_receive_that_never_ends_holds_up_no_collective)
{
	struct rank rank = rank_of_comm(1);
	struct nccl_op_record receive = op_of(&rank, 0, 2);

	receive.number = 1;
	receive.func = RECV;
	start(receive);
	launch_all_reduce(&rank, 5);
	start(op_of(&rank, 5, 0));
	stop(op_of(&rank, 5, 0));
	assert_int_equal(delivered(SPAN_COLL), 1);
}

/* From 2.29 their ops have a function of their own, and numbers that run ahead. */
TEST(fused_broadcasts_are_no_evidence_about_a_collective)
{
	struct rank rank = rank_of_comm(1);
	struct nccl_op_record same_number = op_of(&rank, 0, 2), later = op_of(&rank, 9, 1);

	same_number.func = later.func = UNHEARD_OF;
	launch_all_reduce(&rank, 0);
	start(same_number);
	stop(same_number);
	start(later);

	int64_t start_ns = start(op_of(&rank, 0, 0));

	stop(op_of(&rank, 0, 0));
	stop_awaited(later);
	start(op_of(&rank, 0, 1));

	int64_t stop_ns = stop(op_of(&rank, 0, 1));

	assert_span(task_of(&rank, 0), start_ns, stop_ns, WHOLE);
	assert_int_equal(number(nth(SPAN_PROXY, 0), SPAN_PARENT), ABSENT);
}

TEST(ops_launched_before_the_attach_have_no_parent)
{
	struct rank rank = rank_of_comm(1);

	launch_all_reduce(&rank, 7);

	int64_t in_flight_ns = stop_awaited(op_of(&rank, 5, 0));
	int64_t start_ns = start(op_of(&rank, 6, 0)), stop_ns = stop(op_of(&rank, 6, 0));

	assert_span(nth(SPAN_PROXY, 0), 0, in_flight_ns, PARTIAL);
	assert_int_equal(number(nth(SPAN_PROXY, 0), SPAN_BYTES), ABSENT);
	assert_span(nth(SPAN_PROXY, 1), start_ns, stop_ns, WHOLE);
	for (int i = 0; i < 2; i++)
		assert_int_equal(number(nth(SPAN_PROXY, i), SPAN_PARENT), ABSENT);
	assert_int_equal(delivered(SPAN_COLL), 0);
}

TEST(an_op_in_flight_at_the_attach_can_hide_one_that_is_queued)
{
	struct rank rank = rank_of_comm(1);

	fixture.now_ns = 0;
	launch_all_reduce(&rank, 6);

	int64_t start_ns = start(op_of(&rank, 6, 0));

	stop(op_of(&rank, 6, 0));
	tick();
	stop_awaited(op_of(&rank, 5, 1));
	start(op_of(&rank, 6, 1));

	int64_t stop_ns = stop(op_of(&rank, 6, 1));

	fixture.now_ns = NCCL_SETTLING_NS;
	tick();
	assert_span(task_of(&rank, 6), start_ns, stop_ns, WHOLE);
	assert_child(nth(SPAN_PROXY, 2), task_of(&rank, 6));
}

/* Collective 1 is over, which only the start of 2 shows; 2 is running and 3 only launched. */
static void check_cut(int64_t (*cut)(void), enum mark mark)
{
	struct rank rank = rank_of_comm(1);

	for (int i = 0; i < 3; i++)
		launch_all_reduce(&rank, i);
	start(op_of(&rank, 0, 0));

	int64_t launch_ns = launch_all_reduce(&rank, 3);
	int64_t first_ns = start(op_of(&rank, 1, 1)), stop_ns = stop(op_of(&rank, 1, 1));

	stop_awaited(op_of(&rank, 0, 0));

	int64_t second_ns = start(op_of(&rank, 2, 0)), cut_ns = cut();

	assert_span(task_of(&rank, 1), first_ns, stop_ns, WHOLE);
	assert_span(task_of(&rank, 2), second_ns, cut_ns, mark);
	assert_span(nth(SPAN_GROUP, 2), second_ns, cut_ns, mark);
	assert_span(nth(SPAN_PROXY, 2), second_ns, cut_ns, mark);
	assert_child(nth(SPAN_PROXY, 2), task_of(&rank, 2));
	assert_span(task_of(&rank, 3), launch_ns, launch_ns, mark);
	assert_word(task_of(&rank, 3), SPAN_TIMING, "launch");
}

TEST(the_end_leaves_what_is_open_unfinished)
{
	check_cut(end_capture, UNFINISHED);
}

TEST(a_loss_leaves_what_is_open_partial)
{
	check_cut(lose_records, PARTIAL);
}

TEST(after_a_loss_decoding_starts_afresh)
{
	struct rank rank = rank_of_comm(1);

	launch_all_reduce(&rank, 0);
	start(op_of(&rank, 0, 0));
	start(op_of(&rank, 0, 1)); /* its stop is what is lost */

	int64_t gap_ns = lose_records(), old_stop_ns = stop(op_of(&rank, 0, 0));

	assert_span(nth(SPAN_PROXY, 2), gap_ns, old_stop_ns, PARTIAL);
	assert_int_equal(number(nth(SPAN_PROXY, 2), SPAN_PARENT), ABSENT);

	fixture.now_ns += NCCL_SETTLING_NS;
	launch_all_reduce(&rank, 1);

	int64_t start_ns = start(op_of(&rank, 1, 0)), stop_ns = stop(op_of(&rank, 1, 0));

	assert_span(task_of(&rank, 1), start_ns, stop_ns, WHOLE);
	assert_int_equal(delivered(SPAN_COLL), 2);
}

/* The new communicator's first collective must neither end early nor wait on the old proxy. */
static void check_successor(const struct rank *dead)
{
	struct rank rank = rank_of_comm(2);

	rank.proxy = dead->proxy;
	launch_all_reduce(&rank, 0);
	tick();

	int64_t start_ns = start(op_of(&rank, 0, 0)), stop_ns = stop(op_of(&rank, 0, 0));

	assert_span(task_of(&rank, 0), start_ns, stop_ns, WHOLE);
	assert_child(nth(SPAN_PROXY, delivered(SPAN_PROXY) - 1), task_of(&rank, 0));
}

TEST(a_new_proxy_can_have_the_pthread_of_one_that_finished)
{
	struct rank dead = rank_of_comm(1);

	launch_all_reduce(&dead, 40);
	start(op_of(&dead, 40, 0));
	stop(op_of(&dead, 40, 0));
	check_successor(&dead);
}

TEST(a_new_proxy_can_have_the_pthread_of_one_that_was_aborted)
{
	struct rank dead = rank_of_comm(1);

	launch_all_reduce(&dead, 0);
	start(op_of(&dead, 0, 0));
	check_successor(&dead);
	assert_true(task_of(&dead, 0).unfinished);
}

TEST(a_new_proxy_is_noticed_although_its_numbers_are_higher)
{
	struct rank dead = rank_of_comm(1), rank = rank_of_comm(2);

	rank.proxy = dead.proxy;
	launch_all_reduce(&dead, 0);
	start(op_of(&dead, 0, 0));
	launch_all_reduce(&rank, 1);

	int64_t start_ns = start(op_of(&rank, 1, 0)), stop_ns = stop(op_of(&rank, 1, 0));

	assert_span(task_of(&rank, 1), start_ns, stop_ns, WHOLE);
	assert_true(task_of(&dead, 0).unfinished);
}

/* A connection that was busy before the first loss may yet have an op of it. */
TEST(a_collective_between_two_close_losses_is_partial)
{
	struct rank rank = rank_of_comm(1);

	lose_records();
	launch_all_reduce(&rank, 0);
	start(op_of(&rank, 0, 0));
	stop(op_of(&rank, 0, 0));
	lose_records();
	assert_true(task_of(&rank, 0).partial);
}

static void discard(void *context __attribute__((unused)),
		    struct event event __attribute__((unused)))
{
}

TEST(past_the_cap_the_oldest_task_is_given_up)
{
	struct rank rank = rank_of_comm(1);
	int64_t launch_ns = launch_all_reduce(&rank, 0);

	for (int i = 1; i < NCCL_MOST_OPEN_TASKS; i++)
		launch_all_reduce(&rank, i);
	assert_int_equal(delivered(SPAN_COLL), 0);
	launch_all_reduce(&rank, NCCL_MOST_OPEN_TASKS);
	assert_int_equal(delivered(SPAN_COLL), 1);
	assert_span(task_of(&rank, 0), launch_ns, launch_ns, PARTIAL);

	for (int i = 0; i < 2; i++) {
		start(op_of(&rank, i, 0));
		stop_awaited(op_of(&rank, i, 0));
	}
	assert_int_equal(number(nth(SPAN_PROXY, 0), SPAN_PARENT), ABSENT);
	assert_child(nth(SPAN_PROXY, 1), task_of(&rank, 1));
	/* Keeping all that the end delivers would take 80 MB. */
	fixture.timeline.sink.deliver = discard;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DECODER_TEST(collectives_span_their_ops_and_come_promptly_on_any_schedule),
		DECODER_TEST(a_collective_waits_for_its_first_op_however_long_that_takes),
		DECODER_TEST(a_collective_whose_ops_ran_elsewhere_ends_with_the_next_one),
		DECODER_TEST(a_group_spans_its_tasks),
		DECODER_TEST(sends_and_receives_are_told_apart_by_direction_peer_and_channel),
		DECODER_TEST(a_receive_that_never_ends_holds_up_no_collective),
		DECODER_TEST(fused_broadcasts_are_no_evidence_about_a_collective),
		DECODER_TEST(ops_launched_before_the_attach_have_no_parent),
		DECODER_TEST(an_op_in_flight_at_the_attach_can_hide_one_that_is_queued),
		DECODER_TEST(the_end_leaves_what_is_open_unfinished),
		DECODER_TEST(a_loss_leaves_what_is_open_partial),
		DECODER_TEST(after_a_loss_decoding_starts_afresh),
		DECODER_TEST(a_new_proxy_can_have_the_pthread_of_one_that_finished),
		DECODER_TEST(a_new_proxy_can_have_the_pthread_of_one_that_was_aborted),
		DECODER_TEST(a_new_proxy_is_noticed_although_its_numbers_are_higher),
		DECODER_TEST(a_collective_between_two_close_losses_is_partial),
		DECODER_TEST(past_the_cap_the_oldest_task_is_given_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
