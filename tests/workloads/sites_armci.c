/* Calls ARMCI, and says from where. */
#include <armci.h>
#include <mpi.h>

#include "sites.h"

int main(int count, char **arguments)
{
	void *memory[1];
	double value = 0;

	MPI_Init(&count, &arguments);
	ARMCI_Init();
	ARMCI_Malloc(memory, sizeof(value));
	NOTED(ARMCI_Put, &value, memory[0], sizeof(value), 0);
	NOTED(ARMCI_Fence, 0);
	NOTED(ARMCI_Get, memory[0], &value, sizeof(value), 0);
	NOTED(ARMCI_Barrier, );
	ARMCI_Free(memory[0]);
	ARMCI_Finalize();
	MPI_Finalize();
	return 0;
}
