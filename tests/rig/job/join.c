#include "join.h"

#include <inttypes.h>
#include <limits.h>
#include <time.h>

/* ncclConfig_t as it was in 2.18. Later versions fill in the rest themselves. */
struct config {
	size_t size;
	unsigned magic, version;
	int blocking, cluster_size, fewest_ctas, most_ctas;
	const char *net_name;
	int split_share;
};

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static int64_t begin(const struct options *options, atomic_int *others, bool is_late)
{
	while (is_late && *others < options->ranks - 1)
		usleep(1000);
	if (is_late)
		usleep(options->delay_ms * 1000);
	++*others;
	if (options->group_init)
		CHECK(nccl.GroupStart());
	return now_ns();
}

/* A split that does not block sets `*comm` only as it ends. */
static void end(const struct options *options, int rank, const char *function, int64_t start_ns,
		int error, struct nccl_comm *volatile *comm)
{
	if (options->group_init && !error)
		error = nccl.GroupEnd();
	while (error == NCCL_IN_PROGRESS || (!error && !*comm)) {
		usleep(100);
		if (*comm)
			CHECK(nccl.CommGetAsyncError(*comm, &error));
	}

	int64_t end_ns = now_ns();

	nccl_check(error, function);
	if (options->time_init)
		printf("rank %d %s from %" PRId64 " to %" PRId64 " ns\n", rank, function, start_ns,
		       end_ns);
}

struct nccl_comm *join_world(const struct options *options, struct meeting *meeting, int rank)
{
	static const char *const functions[INITS] = { "ncclCommInitRank", "ncclCommInitRankConfig",
						      "ncclCommInitRankScalable" };
	struct config config = { sizeof(config), 0xcafebeef, 21800,   !options->nonblocking,
				 INT_MIN,	 INT_MIN,    INT_MIN, .split_share = INT_MIN };
	struct nccl_comm *world = NULL;
	int ranks = options->ranks, error;

	if (rank == 0) {
		CHECK(nccl.GetUniqueId(&meeting->id));
		meeting->id_published = true;
	}
	while (!meeting->id_published)
		usleep(1000);
	if (rank == options->skip_init) {
		printf("rank %d stays out\n", rank);
		for (;;)
			pause();
	}

	int64_t start_ns = begin(options, &meeting->joining, rank == options->late_init);

	if (options->init == INIT_SCALABLE)
		error = nccl.CommInitRankScalable(&world, ranks, rank, 1, &meeting->id, &config);
	else if (options->init == INIT_CONFIG)
		error = nccl.CommInitRankConfig(&world, ranks, meeting->id, rank, &config);
	else
		error = nccl.CommInitRank(&world, ranks, meeting->id, rank);
	end(options, rank, functions[options->init], start_ns, error, &world);
	return world;
}

struct nccl_comm *join_part(const struct options *options, struct meeting *meeting, int rank,
			    struct nccl_comm *world)
{
	struct nccl_comm *part = NULL;
	int64_t start_ns = begin(options, &meeting->splitting, rank == options->late_split);
	int error = nccl.CommSplit(world, rank % options->split, rank, &part, NULL);

	end(options, rank, "ncclCommSplit", start_ns, error, &part);
	return part;
}
