/* Hangs, or loops as fast as it can, in the way that its argument names. For three ranks. */
#include <string.h>

#include "mpi_workload.h"

enum { COUNT = 100, TAG = 40, ABSENT = 1 };

static void arrive(void)
{
	printf("rank %d pid %d at the scene\n", world_rank, getpid());
	fflush(stdout);
}

int main(int argc, char **argv)
{
	static double data[COUNT], more[COUNT];
	const char *scene = argv[1];
	MPI_Request requests[1];
	MPI_Comm reversed;
	int rank, flag = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
	MPI_Comm_size(MPI_COMM_WORLD, &world_size);
	MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &reversed);
	MPI_Comm_rank(reversed, &rank);
	arrive();

	int next = (rank + 1) % world_size;

	if (strcmp(scene, "cycle") == 0) {
		if (rank == 0)
			MPI_Recv(data, COUNT, MPI_DOUBLE, next, TAG + rank, reversed,
				 MPI_STATUS_IGNORE);
		if (rank == 1)
			MPI_Ssend(data, COUNT, MPI_DOUBLE, next, TAG + rank, reversed);
		MPI_Irecv(data, COUNT, MPI_DOUBLE, next, TAG + rank, reversed, requests);
		MPI_Waitall(1, requests, &(MPI_Status){ 0 });
	} else if (strcmp(scene, "absent") == 0) {
		while (world_rank == ABSENT)
			pause();
		MPI_Allreduce(data, more, COUNT, MPI_DOUBLE, MPI_SUM, reversed);
	} else if (strcmp(scene, "uneven") == 0) {
		/* One rank is hardly ever within MPI, and the others hardly ever outside. */
		while (world_rank != ABSENT || !usleep(50000))
			MPI_Allreduce(MPI_IN_PLACE, data, COUNT, MPI_DOUBLE, MPI_SUM, reversed);
	} else if (strcmp(scene, "poll") == 0) {
		MPI_Irecv(data, COUNT, MPI_DOUBLE, next, TAG, reversed, requests);
		while (!flag)
			MPI_Test(requests, &flag, MPI_STATUS_IGNORE);
		MPI_Wait(requests, MPI_STATUS_IGNORE);
	} else {
		/* No counter of its own gives its progress away, and one receive is never matched.
		 */
		MPI_Irecv(more, COUNT, MPI_DOUBLE, next, TAG, MPI_COMM_WORLD, requests);
		while (strcmp(scene, "loop") == 0)
			MPI_Allreduce(MPI_IN_PLACE, data, COUNT, MPI_DOUBLE, MPI_SUM, reversed);
		MPI_Wait(requests, MPI_STATUS_IGNORE);
	}
	MPI_Finalize();
	return 0;
}
