/* How entries and exits find each other, within a library and across two. */
#include "unit.h"

#include "libs/frames.h"

enum { MOST_SPANS = 8192, THREAD = 7, OTHER_THREAD = 8 };

/* Stacks grow down. */
enum { TOP = 0x9000, BELOW = 0x8000, FAR_BELOW = 0x7000, OTHER_STACK = 0x20000 };

static struct timeline timeline;
static struct commons commons;
static struct source source = { &timeline, .commons = &commons };
static struct frame_owner upper, lower;
static int64_t now_ns;
static uint32_t thread;

static struct outcome {
	struct span span;
	bool ended, inner, saw_exit;
} outcomes[MOST_SPANS];

static void on_end(struct frame_owner *owner, struct frame *frame, const struct frame_record *exit)
{
	struct outcome *outcome = &outcomes[frame->span.numbers[SPAN_ID]];

	assert_ptr_equal(owner, frame->owner);
	assert_false(outcome->ended);
	*outcome = (struct outcome){ frame->span, true, frame->inner, exit };
	free(frame);
}

static int set_up(void **state)
{
	(void)state;
	memset(outcomes, 0, sizeof(outcomes));
	timeline.last_id = now_ns = 0;
	thread = THREAD;
	commons = commons_new(0);
	upper = (struct frame_owner){ &source, .has_children = true, .end = on_end };
	lower = (struct frame_owner){ &source, .end = on_end };
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	frames_cut(&upper, (struct cut){ .time_ns = ++now_ns });
	frames_cut(&lower, (struct cut){ .time_ns = now_ns });
	commons_free(&commons);
	return 0;
}

/* Where a call's return address lies, and what that is. */
struct place {
	uint64_t stack, return_address;
};

#define AT(stack) ((struct place){ (stack), 0x400000 + (stack) })

static struct frame_record record_at(struct place place, unsigned function, enum frame_event event)
{
	struct record_header header = {
		.time_ns = ++now_ns,
		.tid = thread,
		.cookie = FRAME_SITE(function, event),
		.kind = event == FRAME_ENTRY_AND_LEAVE ? FRAME_ENTRY : event,
	};

	return (struct frame_record){ header, place.stack, place.return_address };
}

static struct outcome *enter_with(struct frame_owner *owner, struct frame_record entry,
				  bool may_be_inner)
{
	struct frame *frame = NEW(struct frame);

	frame->span = source_open(&source, SPAN_API, "call", &entry.header);
	frames_enter(owner, frame, &entry, may_be_inner);
	return &outcomes[timeline.last_id];
}

static struct outcome *enter(struct frame_owner *owner, unsigned function, struct place place)
{
	return enter_with(owner, record_at(place, function, FRAME_ENTRY), true);
}

static bool pass(struct frame_owner *owner, enum frame_event event, struct place place)
{
	struct frame_record exit = record_at(place, 0, event);

	return frames_exit(owner, &exit);
}

static void assert_timed(const struct outcome *outcome, int64_t start_ns, int64_t end_ns)
{
	assert_true(outcome->ended);
	assert_string_equal(outcome->span.words[SPAN_TIMING], TIMING_HOST);
	assert_int_equal(outcome->span.start_ns, start_ns);
	assert_int_equal(outcome->span.end_ns, end_ns);
}

static void assert_untimed(const struct outcome *outcome)
{
	assert_true(outcome->ended);
	assert_string_equal(outcome->span.words[SPAN_TIMING], TIMING_LAUNCH);
	assert_int_equal(outcome->span.end_ns, outcome->span.start_ns);
	assert_false(outcome->span.unfinished);
}

static const struct outcome *parent_of(const struct outcome *outcome)
{
	assert_true(outcome->ended);
	return span_has(&outcome->span, SPAN_PARENT) ? &outcomes[outcome->span.numbers[SPAN_PARENT]]
						     : NULL;
}

TEST(a_child_belongs_to_the_outermost_call)
{
	struct outcome *outer = enter(&upper, 1, AT(TOP)), *inner = enter(&upper, 2, AT(BELOW));
	struct outcome *child = enter(&lower, 1, AT(FAR_BELOW));

	assert_true(pass(&lower, FRAME_RETURN, AT(FAR_BELOW)));
	assert_true(pass(&upper, FRAME_RETURN, AT(BELOW)));
	assert_true(pass(&upper, FRAME_RETURN, AT(TOP)));
	assert_timed(outer, 1, 6);
	assert_timed(child, 3, 4);
	assert_true(inner->inner && !outer->inner && !child->inner);
	assert_ptr_equal(parent_of(child), outer);
}

TEST(a_library_without_children_is_no_parent)
{
	enter(&lower, 1, AT(TOP));

	struct outcome *within = enter(&upper, 1, AT(BELOW));

	pass(&upper, FRAME_RETURN, AT(BELOW));
	assert_null(parent_of(within));
}

TEST(threads_do_not_nest)
{
	struct outcome *first = enter(&upper, 1, AT(TOP));

	thread = OTHER_THREAD;

	struct outcome *second = enter(&upper, 1, AT(BELOW));

	pass(&upper, FRAME_RETURN, AT(BELOW));
	assert_true(second->ended && !second->inner && !first->ended);
}

TEST(a_tail_jump_within_a_library_is_one_call)
{
	struct outcome *first = enter(&upper, 1, AT(TOP));
	struct outcome *second = enter_with(&upper, record_at(AT(TOP), 2, FRAME_ENTRY), false);

	pass(&upper, FRAME_RETURN, AT(TOP));
	assert_timed(first, 1, 3);
	assert_true(first->saw_exit && second->inner && !first->inner);
}

TEST(a_tail_jump_to_another_library_ends_with_its_child)
{
	struct outcome *parent = enter(&upper, 1, AT(TOP));

	assert_true(pass(&upper, FRAME_LEAVE, AT(TOP)));

	struct outcome *child = enter(&lower, 1, AT(TOP));

	/* The child's own calls must not be taken for a sign that the parent is over. */
	enter(&lower, 2, AT(BELOW));
	pass(&lower, FRAME_RETURN, AT(BELOW));
	pass(&lower, FRAME_RETURN, AT(TOP));
	assert_timed(parent, 1, 6);
	assert_timed(child, 3, 6);
	assert_ptr_equal(parent_of(child), parent);
	assert_true(child->saw_exit && !parent->saw_exit);
}

TEST(a_jump_to_code_without_probes_has_no_duration_and_no_children)
{
	struct outcome *left = enter(&upper, 1, AT(TOP));

	pass(&upper, FRAME_LEAVE, AT(TOP));

	struct outcome *later = enter(&lower, 1, AT(BELOW));

	pass(&lower, FRAME_RETURN, AT(BELOW));
	assert_untimed(left);
	assert_null(parent_of(later));
}

TEST(a_function_that_is_only_a_jump_counts_each_time)
{
	struct frame_record entry = record_at(AT(TOP), 1, FRAME_ENTRY_AND_LEAVE);
	struct outcome *first = enter_with(&upper, entry, true);
	struct outcome *second = enter_with(&upper, entry, true);

	frames_cut(&upper, (struct cut){ .time_ns = 9, .unfinished = true });
	assert_untimed(first);
	assert_untimed(second);
	assert_false(second->inner);
}

TEST(a_call_through_a_pointer_does_not_continue_one_that_has_left)
{
	struct outcome *left = enter(&upper, 1, AT(TOP));

	pass(&upper, FRAME_LEAVE, AT(TOP));

	struct outcome *next = enter_with(&upper, record_at(AT(TOP), 2, FRAME_ENTRY), false);

	pass(&upper, FRAME_RETURN, AT(TOP));
	assert_untimed(left);
	assert_timed(next, 3, 4);
	assert_false(next->inner);
}

TEST(a_throw_leaves_its_calls_without_duration)
{
	struct outcome *outer = enter(&upper, 1, AT(TOP)), *child = enter(&lower, 1, AT(BELOW));
	struct place elsewhere = { TOP, 0x500000 };
	struct outcome *next = enter(&upper, 2, elsewhere);

	assert_untimed(outer);

	struct outcome *its_child = enter(&lower, 1, AT(FAR_BELOW));

	pass(&lower, FRAME_RETURN, AT(FAR_BELOW));
	pass(&upper, FRAME_RETURN, elsewhere);
	assert_timed(next, 3, 6);
	assert_true(!next->inner && !its_child->inner);
	assert_ptr_equal(parent_of(its_child), next);
	frames_cut(&lower, (struct cut){ .time_ns = 9, .unfinished = true });
	assert_untimed(child);
}

TEST(after_a_throw_a_deeper_call_from_outside_is_not_inner)
{
	struct outcome *thrown = enter(&upper, 1, AT(TOP));
	struct outcome *next = enter_with(&upper, record_at(AT(BELOW), 1, FRAME_ENTRY), false);
	struct outcome *child = enter(&lower, 1, AT(FAR_BELOW));

	pass(&lower, FRAME_RETURN, AT(FAR_BELOW));
	pass(&upper, FRAME_RETURN, AT(BELOW));
	assert_false(next->inner);
	assert_ptr_equal(parent_of(child), next);
	frames_cut(&upper, (struct cut){ .time_ns = 9, .unfinished = true });
	assert_untimed(thrown);
}

TEST(a_call_outlives_a_switch_of_stacks_and_of_threads)
{
	struct outcome *suspended = enter(&upper, 1, AT(TOP));
	struct outcome *between = enter(&upper, 1, AT(OTHER_STACK));

	pass(&upper, FRAME_RETURN, AT(OTHER_STACK));
	thread = OTHER_THREAD;
	pass(&upper, FRAME_RETURN, AT(TOP));
	assert_timed(suspended, 1, 4);
	assert_timed(between, 2, 3);
	assert_false(between->inner);
}

TEST(an_exit_without_its_entry_ends_nothing)
{
	struct outcome *open = enter(&upper, 1, AT(TOP));

	assert_false(pass(&upper, FRAME_RETURN, AT(BELOW)));
	assert_false(pass(&upper, FRAME_RETURN, (struct place){ TOP, 0x500000 }));
	assert_false(open->ended);
}

TEST(a_cut_ends_only_its_own_librarys_calls)
{
	struct outcome *parent = enter(&upper, 1, AT(TOP)), *child = enter(&lower, 1, AT(BELOW));

	frames_cut(&lower, (struct cut){ .time_ns = ++now_ns, .partial = true });
	assert_timed(child, 2, 3);
	assert_true(child->span.partial && !child->span.unfinished && !parent->ended);
	assert_null(frames_find(&lower, BELOW));
	assert_non_null(frames_find(&upper, TOP));
	frames_cut(&upper, (struct cut){ .time_ns = ++now_ns, .unfinished = true });
	assert_timed(parent, 1, 4);
	assert_true(parent->span.unfinished);
}

TEST(calls_that_never_end_do_not_pile_up)
{
	size_t open = 0;

	for (uint64_t i = 0; i < 1000; i++)
		enter(&upper, 1, AT(TOP + 16 * i));
	for (int64_t id = 1; id <= timeline.last_id; id++)
		open += !outcomes[id].ended;
	assert_in_range(open, 1, 100);
	assert_untimed(&outcomes[1]);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(a_child_belongs_to_the_outermost_call),
		CASE(a_library_without_children_is_no_parent),
		CASE(threads_do_not_nest),
		CASE(a_tail_jump_within_a_library_is_one_call),
		CASE(a_tail_jump_to_another_library_ends_with_its_child),
		CASE(a_jump_to_code_without_probes_has_no_duration_and_no_children),
		CASE(a_function_that_is_only_a_jump_counts_each_time),
		CASE(a_call_through_a_pointer_does_not_continue_one_that_has_left),
		CASE(a_throw_leaves_its_calls_without_duration),
		CASE(after_a_throw_a_deeper_call_from_outside_is_not_inner),
		CASE(a_call_outlives_a_switch_of_stacks_and_of_threads),
		CASE(an_exit_without_its_entry_ends_nothing),
		CASE(a_cut_ends_only_its_own_librarys_calls),
		CASE(calls_that_never_end_do_not_pile_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
