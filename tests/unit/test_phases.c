/* What no build at hand shows: a marker that is missing, a loss, and calls that never return. */
#include "unit.h"

#include "libs/phases.h"

enum { FIRST, SECOND, THIRD, INNER };
enum { ENTRY, ECHO, EXIT, TO_THIRD, INTO_INNER, OUT_OF_INNER };
enum { TOP = 0x9000, BELOW = 0x8000 };

static const struct phase_plan plan = {
	.roots = (const struct phase_root[]){ { .name = "init" }, { 0 } },
	.rules = (const struct phase_rule[]){ { "first", .start = PHASE_AT_ENTRY },
					      { "second", .start = PHASE_BEFORE },
					      { "third", .start = PHASE_BEFORE },
					      { "inner", .start = PHASE_AROUND },
					      { 0 } },
};

static const struct phase_build build = {
	.found = 1 << FIRST | 1 << THIRD | 1 << INNER,
	.sites = { [ENTRY] = { .role = PHASE_ENTRY, .before = 1 << FIRST },
		   [ECHO] = { .is_echo = true },
		   [EXIT] = { .role = PHASE_EXIT },
		   [TO_THIRD] = { .before = 1 << THIRD },
		   [INTO_INNER] = { .before = 1 << INNER },
		   [OUT_OF_INNER] = { .after = 1 << INNER } },
};

static char delivered[1024];
static void *decoder;

static void describe(void *context, struct event event)
{
	const struct span *span = event.span;
	size_t length = strlen(delivered);
	char overhead[32] = "";

	(void)context;
	if (span_has(span, SPAN_OVERHEAD_NS))
		snprintf(overhead, sizeof(overhead), " cost %d",
			 (int)span->numbers[SPAN_OVERHEAD_NS]);
	snprintf(delivered + length, sizeof(delivered) - length, "%s %d-%d%s%s; ", span->name,
		 (int)span->start_ns, (int)span->end_ns, span->partial ? " partial" : "", overhead);
}

static int set_up(void **state)
{
	static struct timeline timeline = { .sink.deliver = describe };
	static struct source source = { .timeline = &timeline };

	(void)state;
	*delivered = '\0';
	decoder = phases_decoder_new(&plan, &build, &source);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	phases_decoder_free(decoder);
	return 0;
}

#define HIT(site, time, ...) \
	phases_decode( \
		decoder, \
		&(struct phase_record){ .header = { (time), .cookie = (site) }, __VA_ARGS__ } \
			 .header, \
		sizeof(struct phase_record))

TEST(a_phase_without_a_marker_is_named_with_the_one_before)
{
	HIT(ENTRY, 100, .stack = TOP);
	HIT(TO_THIRD, 200);
	HIT(EXIT, 300, .stack = TOP);
	assert_string_equal(delivered, "first+second 100-200; third 200-300; init 100-300; ");
}

TEST(overhead_is_the_hits_times_the_quickest_echo_unless_the_process_was_held)
{
	for (int held = 0; held < 2; held++) {
		HIT(ENTRY, 100, .stack = TOP, .is_held = held);
		HIT(ECHO, 103);
		HIT(ECHO, 150);
		HIT(EXIT, 300, .stack = TOP);
	}
	assert_string_equal(delivered, "first+second 100-300; init 100-300 cost 12; "
				       "first+second 100-300; init 100-300; ");
}

TEST(after_a_loss_the_rest_of_a_start_up_is_left_out)
{
	HIT(ENTRY, 100, .stack = TOP);
	HIT(INTO_INNER, 110);
	phases_cut(decoder, (struct cut){ 110, .partial = true });
	HIT(TO_THIRD, 200);
	HIT(EXIT, 300, .stack = TOP);
	assert_string_equal(
		delivered,
		"inner 110-110 partial; first+second 100-110 partial; init 100-110 partial; ");
}

TEST(a_root_within_a_root_is_not_one_but_the_next_after_a_longjmp_is)
{
	HIT(ENTRY, 100, .stack = TOP);
	HIT(ENTRY, 110, .stack = BELOW);
	HIT(EXIT, 120, .stack = BELOW);
	HIT(ENTRY, 200, .stack = TOP);
	HIT(EXIT, 300, .stack = TOP);
	assert_string_equal(delivered, "first+second 100-100 partial; init 100-100 partial; "
				       "first+second 200-300; init 200-300; ");
}

TEST(phases_nest_three_deep_at_most)
{
	HIT(ENTRY, 100, .stack = TOP);
	for (int time = 110; time < 150; time += 10)
		HIT(INTO_INNER, time);
	HIT(OUT_OF_INNER, 200);
	HIT(EXIT, 300, .stack = TOP);
	assert_string_equal(delivered,
			    "inner 120-200; inner 110-200; first+second 100-300; init 100-300; ");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(a_phase_without_a_marker_is_named_with_the_one_before),
		CASE(overhead_is_the_hits_times_the_quickest_echo_unless_the_process_was_held),
		CASE(after_a_loss_the_rest_of_a_start_up_is_left_out),
		CASE(a_root_within_a_root_is_not_one_but_the_next_after_a_longjmp_is),
		CASE(phases_nest_three_deep_at_most),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
