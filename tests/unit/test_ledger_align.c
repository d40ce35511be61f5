/* Simulated jobs, seen from random moments by nodes whose clocks are off and drift. */
#include "analysis/ledger.h"
#include "unit.h"

enum { MOST_RANKS = 8, JOBS = 100, US = 1000 };

struct job {
	int ranks, ranks_per_node, collectives;
	bool has_seq, is_regular, only_broadcasts, is_chain, is_launch_only, has_counts;
	bool is_apart;	 /* the nodes see different halves */
	int64_t late_ns; /* of the last rank, every time */
	int64_t slow_ns; /* of the last rank's end, every time */
	int odd_rank;	 /* its times are noise, unless it is 0 */
	bool ends_badly; /* the last rank passes another size, and nobody ends */

	struct ledger ledger;
	double offset_ns[MOST_RANKS], drift[MOST_RANKS];
	int64_t now_ns[MOST_RANKS], attach_ns[MOST_RANKS];
	int64_t seen[MOST_RANKS][MOST_RANKS];
};

static int64_t local_ns(const struct job *job, int node, double true_ns)
{
	return llround(job->offset_ns[node] + (1 + job->drift[node]) * true_ns);
}

static void add(struct job *job, struct event event)
{
	ledger_add(&job->ledger, event);
}

static void start(struct job *job)
{
	job->ledger = ledger_new(SELECT_ALL, SIZE_MAX);
	for (int rank = 0; rank < job->ranks; rank++) {
		uint32_t node = rank / job->ranks_per_node;

		job->offset_ns[rank] = random_below(5 * NS_PER_S);
		job->drift[rank] = ((double)random_below(600) - 300) * 1e-6;
		job->attach_ns[rank] = random_below(job->collectives * 200 * US);
		add(job, (struct event){ EVENT_START,
					 .start = &(struct trace_start){ 1, .clock = node } });
		add(job, (struct event){ EVENT_END, .end = &(struct trace_end){ .reason = "signal",
										.clock = node } });
		add(job, (struct event){ EVENT_PROCESS,
					 .process = &(struct trace_process){ .number = rank + 1,
									     .pid = rank,
									     .world_rank = rank,
									     .host = "same",
									     .command = "",
									     .clock = node } });
	}
}

/* A span's id is its true position. */
static void record(struct job *job, int comm, int rank, int64_t position, struct span span)
{
	int node = rank / job->ranks_per_node;

	if (span.start_ns < job->attach_ns[rank] ||
	    (job->is_apart && node % 2 != (position > job->collectives / 2)))
		return;
	if (job->odd_rank && rank == job->odd_rank)
		span.end_ns = span.start_ns = span.start_ns * 3;
	span.process = rank + 1;
	span.start_ns = local_ns(job, node, span.start_ns);
	span.end_ns = job->is_launch_only ? span.start_ns : local_ns(job, node, span.end_ns);
	span.words[SPAN_LIB] = "mpi";
	span.words[SPAN_TIMING] = job->is_launch_only ? TIMING_LAUNCH : TIMING_HOST;
	span_set(&span, SPAN_ID, position);
	span_set(&span, SPAN_COMM, comm);
	span_set(&span, SPAN_RANK, rank);
	span_set(&span, SPAN_NRANKS, job->ranks);
	span_set(&span, job->has_seq ? SPAN_SEQ : SPAN_INDEX,
		 job->has_seq ? position : job->seen[comm][rank]++);
	add(job, (struct event){ EVENT_SPAN, .span = &span });
}

static void run_one(struct job *job, int comm, int first, int end, int64_t position)
{
	bool is_bad = job->ends_badly && position == job->collectives - 1;
	bool is_broadcast = job->only_broadcasts || (!job->is_regular && position % 5 == 3);
	int64_t *now_ns = job->now_ns, last_ns = 0, noise_ns = job->is_regular ? 1 : 30 * US;

	for (int rank = first; rank < end; rank++) {
		now_ns[rank] += 500 * US + (job->is_regular ? 0 : random_below(1000 * US)) +
				(rank == job->ranks - 1) * job->late_ns;
		last_ns = rank > first && is_broadcast ? last_ns : MAX(last_ns, now_ns[rank]);
	}
	for (int rank = first; rank < end; rank++) {
		struct span span = { SPAN_COLL, .name = "", .start_ns = now_ns[rank],
				     .unfinished = is_bad,
				     .words[SPAN_OP] = is_broadcast ? "broadcast" : "allreduce" };

		span.end_ns = now_ns[rank] = MAX(last_ns, now_ns[rank]) + 20 * US +
					     random_below(noise_ns) +
					     (rank == job->ranks - 1) * job->slow_ns;
		span_set(&span, SPAN_BYTES, is_bad && rank == end - 1 ? 8 : 1024);
		record(job, comm, rank, position, span);
	}
}

static void read_count(struct job *job, int rank)
{
	struct trace_state state = state_new(SUBJECT_COMM);

	state.process = rank + 1;
	state.time_ns = local_ns(job, rank / job->ranks_per_node, job->now_ns[rank] + NS_PER_S);
	state.lib = "mpi";
	state.has_comm = true;
	state.rank = rank;
	state.nranks = job->ranks;
	state.launched = job->collectives;
	add(job, (struct event){ EVENT_STATE, .state = &state });
	/* Rank 0's probes were gone by then, so it may have launched more. */
	add(job, (struct event){ EVENT_WINDOW, .window = &(struct trace_window){
						       rank + 1, 0, state.time_ns + (rank ? 1 : -1),
						       "mpi", "", "signal" } });
}

static void run(struct job *job)
{
	start(job);
	for (int position = 0; position < job->collectives; position++)
		for (int comm = 0; comm < (job->is_chain ? job->ranks - 1 : 1); comm++)
			run_one(job, comm, comm, job->is_chain ? comm + 2 : job->ranks, position);
	for (int rank = 0; job->has_counts && rank < job->ranks; rank++)
		read_count(job, rank);
	ledger_finish(&job->ledger);
	ledger_align(&job->ledger);
}

struct outcome {
	int aligned, with_seq, related; /* seats, seats and traces */
	double most_error_ns, most_miss_ns;
};

static void check_seats(const struct ledger_comm *comm, struct outcome *outcome, int seed)
{
	int64_t common = INT64_MIN;

	vector_for_each(&comm->seats, seat) {
		if (!(*seat)->is_aligned)
			continue;
		outcome->aligned++;
		outcome->with_seq += (*seat)->has_seq;
		vector_for_each(&(*seat)->entries, entry) {
			common = common == INT64_MIN ? entry->id - entry->position : common;
			check(entry->position >= 0 && entry->id - entry->position == common &&
				      !((*seat)->has_seq && common),
			      "seed %d is wrongly aligned", seed);
		}
	}
}

static void check_clock(const struct job *job, const struct ledger_process *process,
			struct outcome *outcome, int seed)
{
	const struct ledger_trace *trace = process->trace, *reference = trace->reference;

	if (!reference)
		return;
	outcome->related += process->who->world_rank % job->ranks_per_node == 0;
	outcome->most_error_ns = MAX(outcome->most_error_ns, trace->error_ns);
	for (int end = 0; end < 2; end++) {
		int64_t time_ns = end ? process->until_ns : process->from_ns;
		double true_ns =
			(time_ns - job->offset_ns[trace->clock]) / (1 + job->drift[trace->clock]);
		double miss_ns =
			fabs(ledger_time(trace, time_ns) -
			     ledger_time(reference, local_ns(job, reference->clock, true_ns)));

		check(miss_ns <= trace->error_ns + 1, "seed %d is off by %g, not %g", seed, miss_ns,
		      trace->error_ns);
		outcome->most_miss_ns = MAX(outcome->most_miss_ns, miss_ns);
	}
}

/* Whatever is aligned must be right, and every stated error must hold. */
static struct outcome check_jobs(struct job plan)
{
	struct outcome outcome = { 0 };

	plan.ranks = plan.ranks ?: 4;
	plan.ranks_per_node = plan.ranks_per_node ?: 1;
	plan.collectives = plan.collectives ?: 100;
	for (int seed = 0; seed < JOBS; seed++) {
		struct job job = plan;

		random_state = seed;
		run(&job);
		vector_for_each(&job.ledger.comms, comm)
			check_seats(*comm, &outcome, seed);
		vector_for_each(&job.ledger.processes, process)
			check_clock(&job, *process, &outcome, seed);
		ledger_free(&job.ledger);
	}
	return outcome;
}

TEST(one_trace_needs_few_collectives)
{
	assert_int_equal(check_jobs((struct job){ .ranks_per_node = 4, .collectives = 10 }).aligned,
			 4 * JOBS);
	assert_int_equal(
		check_jobs((struct job){ .ranks_per_node = 4, .is_regular = true }).aligned,
		4 * JOBS);
}

TEST(several_clocks_are_aligned_and_fitted)
{
	struct outcome outcome = check_jobs((struct job){ .ranks = 8, .ranks_per_node = 2 });

	assert_int_equal(outcome.aligned, 8 * JOBS);
	assert_int_equal(outcome.with_seq, 0);
	assert_int_equal(outcome.related, 4 * JOBS);
	assert_in_range(outcome.most_miss_ns, 0, 60 * US);
}

TEST(a_run_that_ends_in_a_mismatch_is_judged_by_its_prefix)
{
	for (int ranks_per_node = 1; ranks_per_node <= 4; ranks_per_node *= 4)
		assert_int_equal(check_jobs((struct job){ .ranks_per_node = ranks_per_node,
							  .ends_badly = true })
					 .aligned,
				 4 * JOBS);
}

TEST(short_runs_are_aligned_rightly_or_not_at_all)
{
	for (int collectives = 2; collectives < 30; collectives += 3) {
		check_jobs((struct job){ .collectives = collectives });
		check_jobs((struct job){
			.collectives = collectives, .ranks_per_node = 4, .ends_badly = true });
	}
}

TEST(what_fits_many_shifts_or_none_is_not_aligned)
{
	assert_int_equal(check_jobs((struct job){ .is_regular = true }).aligned, 0);
	assert_int_equal(check_jobs((struct job){ .only_broadcasts = true }).aligned, 0);
	assert_int_equal(check_jobs((struct job){ .ranks = 2, .is_apart = true }).aligned, 0);
	assert_int_equal(
		check_jobs((struct job){ .ranks_per_node = 4, .is_launch_only = true }).aligned, 0);
}

TEST(one_odd_seat_leaves_the_others_aligned)
{
	assert_int_equal(check_jobs((struct job){ .odd_rank = 1 }).aligned, 3 * JOBS);
}

TEST(counts_from_memory_give_true_positions)
{
	assert_int_equal(check_jobs((struct job){ .has_counts = true }).with_seq, 4 * JOBS);
	/* Rank 0 is known only where it has seen as many as there were. */
	assert_in_range(
		check_jobs((struct job){ .has_counts = true, .is_launch_only = true }).with_seq,
		3 * JOBS, 3.2 * JOBS);
}

TEST(the_error_holds_with_a_rank_that_is_always_late_or_slow)
{
	struct outcome late = check_jobs((struct job){ .has_seq = true, .late_ns = 20000 * US });
	struct outcome slow = check_jobs((struct job){ .has_seq = true, .slow_ns = 5000 * US });

	assert_int_equal(late.related + slow.related, 8 * JOBS);
	assert_in_range(late.most_miss_ns, 0, 100 * US);
	assert_in_range(slow.most_error_ns, 0, 15000 * US);
}

TEST(a_chain_of_communicators_relates_its_ends)
{
	struct outcome outcome = check_jobs((struct job){ .ranks = 8, .is_chain = true });

	assert_int_equal(outcome.related, 8 * JOBS);
	assert_in_range(outcome.most_miss_ns, 0, 200 * US);
}

TEST(broadcasts_relate_no_clocks)
{
	assert_int_equal(
		check_jobs((struct job){ .has_seq = true, .only_broadcasts = true }).related, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_trace_needs_few_collectives),
		cmocka_unit_test(several_clocks_are_aligned_and_fitted),
		cmocka_unit_test(a_run_that_ends_in_a_mismatch_is_judged_by_its_prefix),
		cmocka_unit_test(short_runs_are_aligned_rightly_or_not_at_all),
		cmocka_unit_test(what_fits_many_shifts_or_none_is_not_aligned),
		cmocka_unit_test(one_odd_seat_leaves_the_others_aligned),
		cmocka_unit_test(counts_from_memory_give_true_positions),
		cmocka_unit_test(the_error_holds_with_a_rank_that_is_always_late_or_slow),
		cmocka_unit_test(a_chain_of_communicators_relates_its_ends),
		cmocka_unit_test(broadcasts_relate_no_clocks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
