#include "formats/lanes.h"
#include "unit.h"

enum { SPANS = 1500 };

static struct placed {
	struct span span;
	uint32_t tid;
	bool named;
} all[SPANS];

/* Returns the number of lanes. */
static size_t place_and_check(void)
{
	struct lanes lanes = lanes_new();
	size_t count = 0;

	for (struct placed *one = all; one < all + SPANS; one++) {
		char name[LANE_NAME_BYTES] = "stale";

		one->tid = lanes_place(&lanes, &one->span, name);
		one->named = *name;
	}
	lanes_free(&lanes);

	for (const struct placed *one = all; one < all + SPANS; one++) {
		bool is_new = true;

		for (const struct placed *other = all; other < one; other++) {
			const struct span *a = &one->span, *b = &other->span;

			if (one->tid != other->tid)
				continue;
			is_new = false;
			check(a->process == b->process, "two processes have tid %u", one->tid);
			check(a->end_ns <= b->start_ns || b->end_ns <= a->start_ns,
			      "spans %td and %td overlap", other - all, one - all);
		}
		check(one->named == is_new, "span %td: a lane is named once", one - all);
		count += is_new;
	}
	return count;
}

static struct span span_between(enum span_category category, int64_t start_ns, int64_t end_ns)
{
	return (struct span){ .category = category,
			      .process = 1,
			      .name = "span",
			      .start_ns = start_ns,
			      .end_ns = end_ns };
}

/* `variety` is how many threads, communicators and channels there are. */
static struct span random_span(uint64_t variety)
{
	int64_t start_ns = random_below(1000), duration_ns = one_in(4) ? 0 : random_below(50);
	struct span span =
		span_between(random_below(SPAN_CATEGORIES), start_ns, start_ns + duration_ns);

	span.process += random_below(3);
	span.place.tid = random_below(variety);
	span.place.sends = one_in(2);
	span.place.slot = span.category == SPAN_STEP ? random_below(8) : 0;
	span_set(&span, SPAN_COMM, random_below(variety));
	span_set(&span, SPAN_CHANNEL, random_below(variety));
	return span;
}

TEST(spans_in_any_order_share_a_lane_only_in_one_process_and_without_overlap)
{
	for (uint64_t variety = 1; variety <= 1024; variety *= 2) {
		random_state = variety;
		for (size_t i = 0; i < SPANS; i++)
			all[i].span = random_span(variety);
		place_and_check();
	}
}

TEST(spans_that_all_overlap_get_a_lane_each)
{
	random_state = 1;
	for (size_t i = 0; i < SPANS; i++) {
		all[i].span = random_span(1);
		all[i].span.start_ns = 0;
		all[i].span.end_ns = 100;
	}
	assert_int_equal(place_and_check(), SPANS);
}

TEST(spans_that_touch_share_one_lane)
{
	for (int i = 0; i < SPANS; i++)
		all[i].span = span_between(SPAN_PROXY, 10 * i, 10 * i + 10);
	assert_int_equal(place_and_check(), 1);
}

/* A capture delivers spans as they end. */
TEST(lanes_stay_few_when_spans_come_as_they_end)
{
	static int open_at[3 * SPANS + 40];
	int64_t end_ns = 40;
	int depth = 0;

	random_state = 1;
	for (size_t i = 0; i < SPANS; i++) {
		end_ns += random_below(4);
		all[i].span = span_between(SPAN_P2P, end_ns - 1 - random_below(40), end_ns);
		for (int64_t ns = all[i].span.start_ns; ns < end_ns; ns++) {
			open_at[ns]++;
			depth = MAX(depth, open_at[ns]);
		}
	}

	size_t lanes = place_and_check();

	assert_in_range(lanes, depth, 2 * depth);
}

TEST(launches_far_ahead_of_execution_add_one_lane)
{
	for (int i = 0; i < SPANS; i++)
		all[i].span = i % 2 ? span_between(SPAN_COLL, 10 * i, 10 * i + 10)
				    : span_between(SPAN_COLL, i + 5, i + 5);
	assert_in_range(place_and_check(), 1, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			spans_in_any_order_share_a_lane_only_in_one_process_and_without_overlap),
		cmocka_unit_test(spans_that_all_overlap_get_a_lane_each),
		cmocka_unit_test(spans_that_touch_share_one_lane),
		cmocka_unit_test(lanes_stay_few_when_spans_come_as_they_end),
		cmocka_unit_test(launches_far_ahead_of_execution_add_one_lane),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
