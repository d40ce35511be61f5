/* Gloo's decoder, with the two taps that a process has where Gloo is a file of its own. */
#include "unit.h"

#include "libs/gloo/build.h"
#include "libs/gloo/collectives.h"
#include "libs/gloo/decoder.h"
#include "libs/gloo/state.h"

enum { WORK = 0x1000, OTHER_WORK = 0x2000, WORKER = 7, OTHER_WORKER = 8, CALLER = 1, TAG = 41 };
enum { CODE_BASE = 0x10000, SUM_OF_FLOATS = 0x500 };

#define ALLREDUCE_CLASS "N4c10d18AsyncAllreduceWorkE"

static struct {
	struct timeline timeline;
	struct commons commons;
	struct source source;
	struct gloo_build build;
	void *torch, *gloo;
	int64_t now_ns;
	int warnings;
	VECTOR(struct span) spans;
	VECTOR(struct trace_comm) comms;
} rig;

static void collect(void *context, struct event event)
{
	(void)context;
	if (event.kind == EVENT_SPAN)
		vector_push(&rig.spans, *event.span);
	else if (event.kind == EVENT_COMM)
		vector_push(&rig.comms, *event.comm);
	else
		rig.warnings++;
}

static int set_up(void **state)
{
	(void)state;
	memset(&rig, 0, sizeof(rig));
	rig.timeline.sink.deliver = collect;
	rig.commons = commons_new(1);
	rig.source = (struct source){ &rig.timeline, "gloo", 1, .commons = &rig.commons };
	memset(rig.build.readable, true, sizeof(rig.build.readable));
	rig.build.reductions.entries[0] = (struct gloo_reduction){ SUM_OF_FLOATS, "float32" };
	rig.torch = gloo_decoder_new(&rig.build.base, &rig.source);
	rig.gloo = gloo_decoder_new(&rig.build.base, &rig.source);
	return 0;
}

static void end_capture(void)
{
	gloo_decoder_cut(rig.gloo, (struct cut){ rig.now_ns + 10, .unfinished = true });
	gloo_decoder_cut(rig.torch, (struct cut){ rig.now_ns + 10, .unfinished = true });
}

static int tear_down(void **state)
{
	(void)state;
	end_capture();
	gloo_decoder_free(rig.gloo);
	gloo_decoder_free(rig.torch);
	commons_free(&rig.commons);
	free(rig.spans.items);
	free(rig.comms.items);
	return 0;
}

static struct record_header header(uint32_t kind, uint32_t thread)
{
	return (struct record_header){ rig.now_ns += 10, .tid = thread, .kind = kind };
}

static struct gloo_group group_named(const char *name)
{
	struct gloo_group group = { { "cpu/", "", "default_pg" }, 3, { 1, 4 } };

	snprintf(group.prefixes[1], GLOO_PREFIX_BYTES, "%s", name);
	return group;
}

static void enqueue(uint64_t work, struct gloo_group group)
{
	struct gloo_enqueue_record record = {
		{ header(GLOO_ENQUEUE, CALLER), work, ALLREDUCE_CLASS },
		group,
	};

	gloo_decode(rig.torch, &record.base.header, sizeof(record));
}

static void step_as(const char *class_name, enum gloo_site site, uint32_t thread, uint64_t work)
{
	struct gloo_work_record record = { header(site, thread), work, "" };

	snprintf(record.class_name, sizeof(record.class_name), "%s", class_name);
	gloo_decode(rig.torch, &record.header, sizeof(record));
}

static void step(enum gloo_site site, uint32_t thread, uint64_t work)
{
	step_as(ALLREDUCE_CLASS, site, thread, work);
}

static void put(struct gloo_call_record *record, size_t offset, uint64_t value, size_t bytes)
{
	if (offset)
		memcpy(record->options + offset, &value, bytes);
}

/* Of 100 floats, on rank 1 of 4. */
static struct gloo_call_record call_of(enum gloo_collective collective)
{
	const struct gloo_signature *at = &gloo_signatures[collective];
	struct gloo_call_record record = {
		header(collective, WORKER), CODE_BASE, 400, { 1, 4 }, .base = 2,
	};

	put(&record, at->elements_at, 100, 8);
	put(&record, at->element_size_at, 4, 8);
	put(&record, at->root_at, 3, 4);
	put(&record, at->reduction_at, CODE_BASE + SUM_OF_FLOATS, 8);
	put(&record, at->tag_at, TAG, 4);
	put(&record, at->segment_size_at, 1 << 20, 8);
	return record;
}

static void call(struct gloo_call_record record)
{
	gloo_decode(rig.gloo, &record.header, sizeof(record));
}

static void post(enum gloo_site site, uint64_t work)
{
	struct gloo_post_record record = { header(site, CALLER), 2, TAG, group_named("0/") };
	struct gloo_request_record posted = { header(GLOO_POSTED, CALLER), work, 64, false };

	gloo_decode(rig.torch, &record.header, sizeof(record));
	if (work)
		gloo_decode(rig.torch, &posted.header, sizeof(posted));
}

static void wait_for(uint64_t work)
{
	struct gloo_request_record record = { header(GLOO_WAITED, CALLER), work, -1, false };

	gloo_decode(rig.torch, &record.header, sizeof(record));
}

/* The latest span, which must be the `count`th. */
static const struct span *latest(size_t count)
{
	check(rig.spans.count == count, "%zu spans, not %zu", rig.spans.count, count);
	return &rig.spans.items[count - 1];
}

static int64_t number(const struct span *span, enum span_number which)
{
	return span_has(span, which) ? span->numbers[which] : UNKNOWN;
}

/* Runs a work of a class that is not known, so that its call alone describes it. */
static const struct span *run(struct gloo_group group, struct gloo_call_record record)
{
	size_t before = rig.spans.count;

	enqueue(WORK, group);
	step_as("N4c10d7NewWorkE", GLOO_EXECUTE, WORKER, WORK);
	call(record);
	step(GLOO_FINISH, WORKER, WORK);
	return latest(before + 1);
}

static int64_t comm_of(struct gloo_group group)
{
	return number(run(group, call_of(GLOO_BARRIER)), SPAN_COMM);
}

TEST(works_that_end_out_of_order_keep_their_own_times)
{
	enqueue(WORK, group_named("0/"));
	enqueue(OTHER_WORK, group_named("0/"));
	step(GLOO_EXECUTE, OTHER_WORKER, OTHER_WORK);
	step(GLOO_EXECUTE, WORKER, WORK);
	call(call_of(GLOO_ALLREDUCE));
	step(GLOO_FINISH_FAILED, WORKER, WORK);

	const struct span *span = latest(1);

	assert_true(span->failed && span->start_ns == 40 && span->end_ns == 60);
	assert_int_equal(number(span, SPAN_QUEUED_NS), 30);
	assert_int_equal(number(span, SPAN_SEQ), TAG);
	assert_string_equal(span->words[SPAN_DTYPE], "float32");

	step(GLOO_FINISH, OTHER_WORKER, OTHER_WORK);
	span = latest(2);
	assert_true(!span->failed && span->start_ns == 30 && span->end_ns == 70);
	assert_int_equal(number(span, SPAN_QUEUED_NS), 10);
	assert_int_equal(number(span, SPAN_BYTES), UNKNOWN);
}

TEST(options_that_do_not_fit_together_give_no_number)
{
	const struct gloo_signature *at = &gloo_signatures[GLOO_REDUCE];
	const int64_t faults[][2] = {
		{ at->elements_at, 99 }, { at->element_size_at, 0 },  { at->element_size_at, 400 },
		{ at->root_at, 4 },	 { at->segment_size_at, 42 }, { at->timeout_at, -1 },
	};

	assert_int_equal(number(run(group_named("0/"), call_of(GLOO_REDUCE)), SPAN_BYTES), 400);
	assert_int_equal(rig.warnings, 0);
	for (size_t i = 0; i <= ARRAY_SIZE(faults); i++) {
		struct gloo_call_record record = call_of(GLOO_REDUCE);

		if (i < ARRAY_SIZE(faults))
			put(&record, faults[i][0], faults[i][1], 8);
		else
			rig.build.readable[GLOO_REDUCE] = false;

		const struct span *span = run(group_named("0/"), record);

		assert_string_equal(span->name, "gloo::reduce");
		assert_false(span_has(span, SPAN_BYTES) || span_has(span, SPAN_SEQ) ||
			     span_has(span, SPAN_ROOT) || span->words[SPAN_DTYPE]);
		assert_int_equal(rig.warnings, 1);
	}
}

TEST(a_context_of_another_shape_is_not_read)
{
	struct gloo_call_record record = call_of(GLOO_ALLGATHER);

	record.base = 0;

	const struct span *span = run((struct gloo_group){ 0 }, record);

	assert_false(span_has(span, SPAN_RANK) || span_has(span, SPAN_BYTES));
}

TEST(a_comm_is_shared_by_members_and_by_nothing_else)
{
	struct gloo_group group = group_named("1/"), nested = group;
	struct gloo_call_record as_rank_2 = call_of(GLOO_BARRIER);
	int64_t comm = comm_of(group);

	assert_int_not_equal(comm, UNKNOWN);
	assert_int_equal(comm_of(group), comm);
	assert_int_equal(rig.comms.count, 1);
	assert_string_equal(rig.comms.items[0].name, "1");

	nested.prefixes[2][0] = 'x';
	assert_int_not_equal(comm_of(nested), comm);
	assert_int_not_equal(comm_of(group_named("2/")), comm);
	group.member.rank = as_rank_2.member.rank = 2;
	assert_int_equal(number(run(group, as_rank_2), SPAN_COMM), comm);
	rig.commons.job++;
	assert_int_not_equal(comm_of(group_named("1/")), comm);
}

TEST(a_group_that_may_have_been_misread_has_no_comm)
{
	struct gloo_group long_name = group_named(""), other_rank = group_named("0/");

	memset(long_name.prefixes[1], 'x', GLOO_PREFIX_BYTES);
	other_rank.member.rank = 0;
	assert_int_equal(comm_of(other_rank), UNKNOWN);
	assert_int_equal(number(latest(1), SPAN_RANK), 1);
	assert_int_equal(rig.warnings, 1);
	assert_int_equal(comm_of(long_name), UNKNOWN);
}

TEST(a_work_with_several_calls_has_the_size_of_none)
{
	step(GLOO_EXECUTE, WORKER, WORK);
	call(call_of(GLOO_ALLREDUCE));
	call(call_of(GLOO_ALLREDUCE));
	step(GLOO_FINISH, WORKER, WORK);
	assert_int_equal(number(latest(1), SPAN_BYTES), UNKNOWN);
	assert_int_equal(number(latest(1), SPAN_SEQ), TAG);
}

TEST(a_call_outside_a_work_is_only_a_launch)
{
	call(call_of(GLOO_BROADCAST));
	call(call_of(GLOO_BROADCAST));
	end_capture();
	latest(2);
	vector_for_each(&rig.spans, span) {
		assert_string_equal(span->words[SPAN_TIMING], TIMING_LAUNCH);
		assert_true(span->start_ns == span->end_ns && !span->unfinished);
		assert_int_equal(number(span, SPAN_BYTES), 400);
		assert_int_equal(number(span, SPAN_SEQ), UNKNOWN);
	}
}

TEST(a_work_that_began_before_the_attach_keeps_its_call)
{
	rig.source.since_ns = 5;
	call(call_of(GLOO_ALLREDUCE));
	step(GLOO_FINISH, WORKER, WORK);
	assert_true(latest(1)->partial && latest(1)->start_ns == 5);
	assert_int_equal(number(latest(1), SPAN_SEQ), TAG);
	assert_int_equal(number(latest(1), SPAN_BYTES), 400);
}

TEST(a_work_whose_address_was_unreadable_is_not_taken_for_a_call)
{
	step_as("", GLOO_EXECUTE, 2, 0);
	step_as("AsyncBarrierWork", GLOO_FINISH, 2, 1);
	assert_string_equal(latest(1)->words[SPAN_OP], "barrier");
	assert_true(latest(1)->partial);
}

TEST(a_work_cut_by_the_other_taps_loss_is_written_once)
{
	step(GLOO_EXECUTE, WORKER, WORK);
	gloo_decoder_cut(rig.gloo, (struct cut){ rig.now_ns, .partial = true });
	call(call_of(GLOO_ALLREDUCE));
	step(GLOO_FINISH, WORKER, WORK);
	end_capture();
	assert_true(latest(1)->partial);
}

TEST(a_request_that_was_dropped_or_never_made_has_no_duration)
{
	post(GLOO_SEND, WORK);
	post(GLOO_RECV, WORK);
	assert_string_equal(latest(1)->words[SPAN_TIMING], TIMING_LAUNCH);
	wait_for(WORK);
	wait_for(WORK);
	assert_true(latest(2)->at_most && latest(2)->end_ns == 50);

	post(GLOO_SEND, 0);
	end_capture();
	assert_string_equal(latest(3)->words[SPAN_TIMING], TIMING_LAUNCH);
	assert_false(latest(3)->unfinished || span_has(latest(3), SPAN_BYTES));
}

TEST(requests_that_nobody_waits_for_do_not_pile_up)
{
	for (uint64_t work = 1; work <= GLOO_MOST_OPEN + 1; work++)
		post(GLOO_SEND, work);
	assert_true(latest(GLOO_MOST_OPEN)->partial);
}

TEST(a_short_record_is_ignored)
{
	struct gloo_call_record record = call_of(GLOO_ALLREDUCE);

	assert_false(gloo_decode(rig.gloo, &record.header, sizeof(record) - 1));
	end_capture();
	assert_int_equal(rig.spans.count, 0);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(works_that_end_out_of_order_keep_their_own_times),
		CASE(options_that_do_not_fit_together_give_no_number),
		CASE(a_context_of_another_shape_is_not_read),
		CASE(a_comm_is_shared_by_members_and_by_nothing_else),
		CASE(a_group_that_may_have_been_misread_has_no_comm),
		CASE(a_work_with_several_calls_has_the_size_of_none),
		CASE(a_call_outside_a_work_is_only_a_launch),
		CASE(a_work_that_began_before_the_attach_keeps_its_call),
		CASE(a_work_whose_address_was_unreadable_is_not_taken_for_a_call),
		CASE(a_work_cut_by_the_other_taps_loss_is_written_once),
		CASE(a_request_that_was_dropped_or_never_made_has_no_duration),
		CASE(requests_that_nobody_waits_for_do_not_pile_up),
		CASE(a_short_record_is_ignored),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
