/* Rank 0 waits at a barrier that no other comes to. */
#include "armci_api.h"
#include "mpi_workload.h"

int main(int argc, char **argv)
{
	void *bases[2];

	MPI_Init(&argc, &argv);
	ARMCI_Init();
	MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
	/* With nothing allocated, the barrier ends in a jump to MPI, and leaves no frame. */
	ARMCI_Malloc(bases, 8);
	wait_at("start");
	while (world_rank)
		pause();
	ARMCI_Barrier();
	return 0;
}
