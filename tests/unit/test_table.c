#include "unit.h"
#include "util/table.h"
#include "util/vector.h"

enum { MOST_KEYS = 400 };

struct key {
	uint64_t low, middle, high;
};

/* Each word matters, and key 0 is all zeros. */
static struct key key_of(size_t index)
{
	return (struct key){ index % 3, index / 3 % 5 << 12, (uint64_t)(index / 15) << 48 };
}

static void check_same(const struct table *table, char *const *model, size_t keys)
{
	size_t count = 0, visits = 0;
	uintptr_t unvisited = 0;
	char *value;

	for (size_t i = 0; i < keys; i++) {
		struct key key = key_of(i);

		assert_ptr_equal(table_get(table, &key), model[i]);
		count += model[i] != NULL;
		unvisited += (uintptr_t)model[i];
	}
	table_for_each(table, value) {
		visits++;
		unvisited -= (uintptr_t)value;
	}
	assert_int_equal(table->count, count);
	assert_int_equal(visits, count);
	assert_int_equal(unvisited, 0);
}

/* Few keys keep the table small, where runs of slots often wrap around its end. */
TEST(it_agrees_with_an_array)
{
	static char values[1000];

	for (size_t keys = 1; keys <= MOST_KEYS; keys += 1 + keys / 8) {
		struct table table = TABLE_OF(struct key);
		char *model[MOST_KEYS] = { 0 };

		random_state = keys;
		for (size_t turn = 0; turn < sizeof(values); turn++) {
			size_t index = random_below(keys);
			struct key key = key_of(index);

			if (one_in(turn < sizeof(values) / 2 ? 4 : 2)) {
				assert_ptr_equal(table_take(&table, &key), model[index]);
				model[index] = NULL;
			} else {
				model[index] = &values[turn];
				table_put(&table, &key, model[index]);
			}
			check_same(&table, model, keys);
		}
		table_clear(&table, NULL);
	}
}

TEST(obtaining_makes_a_zeroed_value_once)
{
	struct table table = TABLE_OF(uint64_t);

	for (int round = 0; round < 3; round++)
		for (uint64_t key = 0; key < 50; key++) {
			int *uses = table_obtain(&table, &key, sizeof(*uses));

			assert_int_equal((*uses)++, round);
		}
	table_clear(&table, free);
}

static void count_release(void *value)
{
	++*(int *)value;
}

TEST(clearing_releases_each_value_once_and_leaves_the_table_usable)
{
	struct table table = TABLE_OF(uint64_t);
	int releases[20] = { 0 };

	for (int round = 1; round <= 2; round++) {
		for (uint64_t key = 0; key < ARRAY_SIZE(releases); key++)
			table_put(&table, &key, &releases[key]);
		table_clear(&table, count_release);
		for (uint64_t key = 0; key < ARRAY_SIZE(releases); key++) {
			assert_int_equal(releases[key], round);
			assert_null(table_get(&table, &key));
		}
	}
}

static int compare_ints(const void *a, const void *b)
{
	return COMPARE(*(const int *)a, *(const int *)b);
}

TEST(a_search_from_any_place_finds_the_first_that_is_not_less)
{
	VECTOR(int) thirds = { 0 };

	for (int count = 0; count < 40; count++) {
		for (int key = 0; key < 16; key++)
			for (int near = 0; near < count + 2; near++)
				assert_int_equal(
					vector_lower_bound_near(&thirds, near, &key, compare_ints),
					MIN(3 * key, count));
		vector_push(&thirds, count / 3);
	}
	free(thirds.items);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_search_from_any_place_finds_the_first_that_is_not_less),
		cmocka_unit_test(it_agrees_with_an_array),
		cmocka_unit_test(obtaining_makes_a_zeroed_value_once),
		cmocka_unit_test(clearing_releases_each_value_once_and_leaves_the_table_usable),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
