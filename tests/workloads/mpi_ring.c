/* The twin of mpi_ring.F90. */
#include <mpi.h>

int main(int count, char **arguments)
{
	double out[64] = { 0 }, in[64] = { 0 };
	MPI_Datatype strided;
	MPI_Request request;
	MPI_Status status;
	MPI_Comm half;
	int world_rank, world_size;

	MPI_Init(&count, &arguments);
	MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
	MPI_Comm_size(MPI_COMM_WORLD, &world_size);

	int next = (world_rank + 1) % world_size;

	MPI_Allreduce(MPI_IN_PLACE, in, 5, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
	MPI_Allgather(MPI_IN_PLACE, 0, MPI_DOUBLE, in, 3, MPI_DOUBLE, MPI_COMM_WORLD);
	MPI_Type_vector(4, 2, 3, MPI_DOUBLE, &strided);
	MPI_Type_commit(&strided);
	MPI_Bcast(out, 2, strided, 1, MPI_COMM_WORLD);
	MPI_Irecv(in, 9, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
	MPI_Send(out, 7, MPI_DOUBLE, next, 42, MPI_COMM_WORLD);
	MPI_Wait(&request, &status);
	MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &half);
	MPI_Barrier(half);
	MPI_Finalize();
	return 0;
}
