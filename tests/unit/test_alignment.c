/* Simulated ranks that run the same collectives, seen from an attach at a random moment. */
#include "analysis/alignment.h"
#include "unit.h"

enum { RANKS = 4, JOBS = 2000 };

struct job {
	struct alignment alignment;
	int64_t first_seen[RANKS], seen[RANKS];
};

static void record(struct job *job, int rank, int64_t position, struct span span)
{
	if (!job->seen[rank])
		job->first_seen[rank] = position;
	span_set(&span, SPAN_COMM, 1);
	span_set(&span, SPAN_RANK, rank);
	span_set(&span, SPAN_INDEX, job->seen[rank]++);
	alignment_add(&job->alignment, &span);
}

/* A broadcast's root runs ahead of the others. A slow exit makes neighbouring barriers overlap. */
static void run(struct job *job, int collectives, uint32_t clocks)
{
	int64_t now[RANKS] = { 0 }, attach = random_below(3000), slowness = 1 + random_below(300);

	*job = (struct job){ .alignment = alignment_new() };
	for (int position = 0; position < collectives; position++) {
		bool is_barrier = !one_in(3);
		int64_t last = 0;

		for (int rank = 0; rank < RANKS; rank++) {
			now[rank] += 1 + random_below(100);
			last = rank && !is_barrier ? last : MAX(last, now[rank]);
		}
		for (int rank = 0; rank < RANKS; rank++) {
			struct span span = {
				SPAN_COLL, .clock = rank % clocks, .start_ns = now[rank],
				.words = { [SPAN_OP] = is_barrier ? "barrier" : "broadcast",
					   [SPAN_TIMING] = TIMING_HOST }
			};

			span.end_ns = now[rank] =
				MAX(last, now[rank]) + (int64_t)random_below(slowness) * one_in(2);
			if (span.start_ns >= attach)
				record(job, rank, position, span);
		}
	}
	alignment_finish(&job->alignment);
}

static bool is_aligned(const struct job *job)
{
	return job->alignment.comms.count && job->alignment.comms.items[0]->is_aligned;
}

/* Returns how many were aligned. */
static int check_jobs(int collectives, uint32_t clocks)
{
	int aligned = 0;

	for (int seed = 0; seed < JOBS; seed++) {
		struct job job;

		random_state = seed;
		run(&job, collectives, clocks);
		for (size_t i = 0;
		     is_aligned(&job) && i < job.alignment.comms.items[0]->ranks.count; i++) {
			struct aligned_rank **ranks = job.alignment.comms.items[0]->ranks.items;

			check(ranks[i]->shift == job.first_seen[ranks[i]->rank] -
							 job.first_seen[ranks[0]->rank],
			      "seed %d is wrongly aligned", seed);
		}
		aligned += is_aligned(&job);
		alignment_free(&job.alignment);
	}
	return aligned;
}

TEST(long_runs_are_all_aligned_rightly)
{
	assert_int_equal(check_jobs(100, 1), JOBS);
}

TEST(short_runs_are_aligned_rightly_or_not_at_all)
{
	assert_in_range(check_jobs(12, 1), 1, JOBS - 1);
}

TEST(ranks_on_different_clocks_are_not_aligned)
{
	assert_int_equal(check_jobs(50, 2), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(long_runs_are_all_aligned_rightly),
		cmocka_unit_test(short_runs_are_aligned_rightly_or_not_at_all),
		cmocka_unit_test(ranks_on_different_clocks_are_not_aligned),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
