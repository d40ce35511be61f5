#include "analysis/members.h"
#include "unit.h"

enum { COMM = 0xc0de, NO_PROCESS = -2 };

struct claim {
	int rank, nranks, world_rank;
};

/* Each member is a process of its own, which is described after its membership. */
static void check_members(const struct claim *list, size_t count, const char *expected)
{
	struct members members = members_new();

	for (uint32_t i = count; i-- > 0;) {
		struct trace_comm comm = {
			.process = i, .comm = COMM, .rank = list[i].rank, .nranks = list[i].nranks
		};
		struct trace_process process = { .number = i, .world_rank = list[i].world_rank };

		members_add_comm(&members, &comm);
		if (process.world_rank != NO_PROCESS)
			members_add_process(&members, &process);
	}
	for (int asked = 0; asked < 2; asked++)
		assert_string_equal(members_of(&members, COMM) ?: "unknown", expected);
	assert_null(members_of(&members, COMM + 1));
	members_free(&members);
}

TEST(world_ranks_are_written_as_runs_and_strides)
{
	static const struct {
		const char *text;
		int count, world_ranks[8];
	} cases[] = {
		{ "5", 1, { 5 } },
		{ "0-1", 2, { 0, 1 } },
		{ "0,8", 2, { 0, 8 } },
		{ "0-16:8", 3, { 0, 8, 16 } },
		{ "0-3,8", 5, { 0, 1, 2, 3, 8 } },
		{ "0,2-4", 4, { 0, 2, 3, 4 } },
		{ "0-1,8-9,16-17", 6, { 0, 1, 8, 9, 16, 17 } },
		{ "1-7:3,20-22", 6, { 1, 4, 7, 20, 21, 22 } },
		{ "0-3", 4, { 2, 0, 3, 1 } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct claim list[8];

		for (int rank = 0; rank < cases[i].count; rank++)
			list[rank] =
				(struct claim){ rank, cases[i].count, cases[i].world_ranks[rank] };
		check_members(list, cases[i].count, cases[i].text);
	}
}

TEST(one_rank_on_each_of_64_nodes_is_one_stride)
{
	struct claim list[64];

	for (int rank = 0; rank < 64; rank++)
		list[rank] = (struct claim){ rank, 64, 8 * rank };
	check_members(list, 64, "0-504:8");
}

TEST(a_rank_may_be_seen_twice)
{
	check_members((struct claim[]){ { 0, 2, 4 }, { 1, 2, 5 }, { 0, 2, 4 } }, 3, "4-5");
}

TEST(members_are_unknown_unless_each_rank_is_a_different_world_rank)
{
	static const struct {
		size_t count;
		struct claim list[3];
	} cases[] = {
		{ 2, { { 1, 3, 1 }, { 2, 3, 2 } } },		  /* the first is missing */
		{ 2, { { 0, 3, 0 }, { 2, 3, 2 } } },		  /* the middle one */
		{ 2, { { 0, 3, 0 }, { 1, 3, 1 } } },		  /* the last */
		{ 2, { { 0, 2, 0 }, { 1, 2, UNKNOWN } } },	  /* no world rank */
		{ 2, { { 0, 2, 0 }, { 1, 2, NO_PROCESS } } },	  /* no process event */
		{ 2, { { 0, 2, 3 }, { 1, 2, 3 } } },		  /* one process has both */
		{ 3, { { 0, 2, 0 }, { 1, 2, 1 }, { 1, 2, 2 } } }, /* two claim one rank */
		{ 2, { { 0, 2, 0 }, { 1, 3, 1 } } },		  /* the sizes differ */
		{ 2, { { 0, 3, 0 }, { 1, 2, 1 } } },
		{ 2, { { 0, 1, 0 }, { 1, 1, 1 } } },  /* a rank past the size */
		{ 2, { { -1, 2, 0 }, { 0, 2, 1 } } }, /* a negative rank */
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		check_members(cases[i].list, cases[i].count, "unknown");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(world_ranks_are_written_as_runs_and_strides),
		cmocka_unit_test(one_rank_on_each_of_64_nodes_is_one_stride),
		cmocka_unit_test(a_rank_may_be_seen_twice),
		cmocka_unit_test(members_are_unknown_unless_each_rank_is_a_different_world_rank),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
