/* Rank 0 waits at a barrier that no other comes to. */
#include "armci_api.h"
#include "mpi_workload.h"

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	ARMCI_Init();
	MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
	wait_at("start");
	while (world_rank)
		pause();
	ARMCI_Barrier();
	return 0;
}
