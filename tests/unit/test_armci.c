/* The ARMCI decoder, on records that no correct program causes and builds that no package has. */
#include "unit.h"

#include <limits.h>

#include "libs/armci/decoder.h"
#include "libs/armci/transfer.h"

enum { TOP = 0x9000, BELOW = 0x8000, OWN_CODE = 0x100, OTHER_CODE = 0x200 };

static struct armci_build build;
static struct commons commons;
static void *decoder;
static int64_t now_ns;

static size_t span_count;
static struct span latest;
static char shape[2 * SHAPE_BYTES];

static void keep(void *context, struct event event)
{
	(void)context;
	span_count++;
	latest = *event.span;
	snprintf(shape, sizeof(shape), "%s", latest.shape ?: "none");
}

static struct timeline timeline = { .sink.deliver = keep };
static struct source source = { &timeline, "armci", .commons = &commons };

static int set_up(void **state)
{
	(void)state;
	build = (struct armci_build){ .flavour = ARMCI_OVER_COMEX,
				      .extent_count = 1,
				      .extents = { { OWN_CODE, 0x10 } } };
	commons = commons_new(0);
	decoder = armci_decoder_new(&build.build, &source);
	span_count = 0;
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	armci_decoder_cut(decoder, (struct cut){ .time_ns = ++now_ns });
	free(decoder);
	commons_free(&commons);
	return 0;
}

static struct armci_call entry(const char *name, int size)
{
	size_t number = 0;

	while (strcmp(armci_functions[number].name, name) != 0)
		check(++number < armci_function_count, "there is no %s", name);

	struct record_header header = { ++now_ns, .cookie = FRAME_SITE(number, FRAME_ENTRY) };

	return (struct armci_call){ { header, TOP, 0 }, OTHER_CODE, .peer = 3, .size = size };
}

static bool decode(const struct armci_call *call, size_t bytes)
{
	return armci_decode(decoder, &call->frame.header, bytes);
}

static bool return_from(uint64_t stack)
{
	struct frame_record exit = { { ++now_ns, .kind = FRAME_RETURN }, stack, 0 };

	return armci_decode(decoder, &exit.header, sizeof(exit));
}

/* Returns the span's bytes, or UNKNOWN. */
static int64_t complete(const struct armci_call *call, size_t bytes)
{
	size_t before = span_count;

	assert_true(decode(call, bytes) && return_from(TOP));
	assert_int_equal(span_count, before + 1);
	return span_has(&latest, SPAN_BYTES) ? latest.numbers[SPAN_BYTES] : UNKNOWN;
}

static int64_t plain(const char *name, int size)
{
	struct armci_call call = entry(name, size);

	return complete(&call, sizeof(call));
}

static int64_t strided(uint32_t listed, int first, int rest)
{
	struct armci_strided_call call = { entry("ARMCI_GetS", listed - 1), listed, { first } };

	for (size_t i = 1; i < ARMCI_MOST_COUNTS; i++)
		call.counts[i] = rest;
	return complete(&call.call, sizeof(call));
}

static int64_t vector(int count, int64_t bytes, struct armci_factors factors)
{
	struct armci_vector_call call = { entry("ARMCI_PutV", count), bytes, .listed = count };

	for (size_t i = 0; i < ARMCI_SHOWN_DESCRIPTORS; i++)
		call.factors[i] = factors;
	return complete(&call.call, sizeof(call));
}

TEST(impossible_sizes_and_targets_are_absent)
{
	struct armci_call call = entry("ARMCI_Put", -8);

	call.peer = -1;
	assert_int_equal(complete(&call, sizeof(call)), UNKNOWN);
	assert_false(span_has(&latest, SPAN_PEER));
	assert_int_equal(plain("ARMCI_Put", 0), 0);
	assert_int_equal(strided(3, -8, -2), UNKNOWN);
	assert_int_equal(strided(ARMCI_MOST_COUNTS, INT_MAX, INT_MAX), UNKNOWN);
	assert_string_equal(shape, "none");
	assert_int_equal(strided(ARMCI_MOST_COUNTS + 1, 1, 1), UNKNOWN);
	assert_int_equal(strided(0, 8, 1), UNKNOWN);
	assert_int_equal(vector(1, -2, (struct armci_factors){ -1, 8 }), UNKNOWN);
	assert_string_equal(shape, "none");
}

TEST(a_strided_size_may_be_huge_or_nothing)
{
	assert_int_equal(strided(2, 1 << 30, 1 << 10), INT64_C(1) << 40);
	assert_int_equal(strided(ARMCI_MOST_COUNTS, 0, INT_MAX), 0);
	assert_int_equal(strlen(shape), 1 + (ARMCI_MOST_COUNTS - 1) * strlen("x2147483647"));
}

TEST(a_shape_is_cut_between_descriptors_and_marked)
{
	assert_int_equal(vector(30, 777, (struct armci_factors){ 1000000, 2000000 }), 777);
	assert_int_equal(strlen(shape), 15 * strlen("1000000x2000000,") + strlen("..."));
	assert_string_equal(strrchr(shape, 'x'), "x2000000,...");
	vector(ARMCI_SHOWN_DESCRIPTORS, 64, (struct armci_factors){ 1, 2 });
	assert_string_equal(strrchr(shape, ','), ",1x2");
	assert_int_equal(vector(0, 0, (struct armci_factors){ 0 }), 0);
	assert_string_equal(shape, "none");
}

TEST(what_depends_on_the_implementation_is_not_guessed)
{
	assert_int_equal(plain("ARMCI_Rmw", 1), UNKNOWN);
	assert_int_equal(plain("ARMCI_Rmw", 14), UNKNOWN);
	assert_int_equal(plain("ARMCI_Rmw", INT_MIN), UNKNOWN);
	build.flavour = ARMCI_UNKNOWN_FLAVOUR;
	assert_int_equal(plain("ARMCI_Rmw", 1), UNKNOWN);
	assert_int_equal(vector(1, 24, (struct armci_factors){ 3, 8 }), 24);
	assert_string_equal(shape, "none");
}

static size_t spans_with_a_deeper_call_from(uint64_t caller)
{
	struct armci_call outer = entry("ARMCI_Barrier", 0), deeper = entry("ARMCI_AllFence", 0);

	span_count = 0;
	deeper.frame.stack = BELOW;
	deeper.caller = caller;
	decode(&outer, sizeof(outer));
	decode(&deeper, sizeof(deeper));
	return_from(BELOW);
	return_from(TOP);
	assert_string_equal(latest.name, "ARMCI_Barrier");
	return span_count;
}

TEST(only_armcis_own_calls_are_nested)
{
	assert_int_equal(spans_with_a_deeper_call_from(OWN_CODE + 5), 1);
	assert_int_equal(spans_with_a_deeper_call_from(OTHER_CODE), 2);
	build.extent_count = 0;
	assert_int_equal(spans_with_a_deeper_call_from(OTHER_CODE), 1);
}

TEST(shared_exits_are_progress_only_as_far_as_the_segments_explain)
{
	struct armci_strided_call call = { entry("ARMCI_PutS", 1), 2, { 8, 5000 } };
	int excused = 0;

	decode(&call.call, sizeof(call));
	for (int i = 0; i < 100000; i++)
		excused += return_from(BELOW);
	assert_in_range(excused, 5000, 50000);
	assert_true(return_from(TOP));
	assert_int_equal(span_count, 1);
}

TEST(malformed_records_make_no_span)
{
	struct armci_call call = entry("ARMCI_PutV", 1);

	assert_false(decode(&call, sizeof(call)));
	assert_false(decode(&call, sizeof(struct record_header)));
	call.frame.header.cookie = FRAME_SITE(armci_function_count, FRAME_ENTRY);
	assert_false(decode(&call, sizeof(call)));
	armci_decoder_cut(decoder, (struct cut){ .time_ns = ++now_ns });
	assert_int_equal(span_count, 0);
}

TEST(a_cut_keeps_what_the_entry_showed)
{
	struct armci_strided_call call = { entry("ARMCI_AccS", 1), 2, { 8, 4 } };

	decode(&call.call, sizeof(call));
	armci_decoder_cut(decoder, (struct cut){ .time_ns = ++now_ns, .unfinished = true });
	assert_true(latest.unfinished);
	assert_int_equal(latest.numbers[SPAN_BYTES], 32);
	assert_string_equal(shape, "8x4");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(impossible_sizes_and_targets_are_absent),
		CASE(a_strided_size_may_be_huge_or_nothing),
		CASE(a_shape_is_cut_between_descriptors_and_marked),
		CASE(what_depends_on_the_implementation_is_not_guessed),
		CASE(only_armcis_own_calls_are_nested),
		CASE(shared_exits_are_progress_only_as_far_as_the_segments_explain),
		CASE(malformed_records_make_no_span),
		CASE(a_cut_keeps_what_the_entry_showed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
