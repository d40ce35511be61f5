/*
 * Times its own MPI_Init, or with "thread" its MPI_Init_thread. If the file `hold` exists, rank 1
 * calls that only once the file has gone.
 */
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

int main(int argc, char **argv)
{
	const char *launched_as = getenv("OMPI_COMM_WORLD_RANK") ?: getenv("PMI_RANK");
	int threaded = argc > 1 && strcmp(argv[1], "thread") == 0, provided, rank;

	while (launched_as && strcmp(launched_as, "1") == 0 && access("hold", F_OK) == 0)
		usleep(2000);

	int64_t start_ns = now_ns();

	if (threaded)
		MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
	else
		MPI_Init(&argc, &argv);

	int64_t end_ns = now_ns();

	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	printf("rank %d %s from %" PRId64 " to %" PRId64 " ns\n", rank,
	       threaded ? "MPI_Init_thread" : "MPI_Init", start_ns, end_ns);
	return MPI_Finalize();
}
