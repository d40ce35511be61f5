/* A PMPI wrapper, to preload, that writes how often a program called each function to calls.RANK.
 */
#include <stdio.h>
#include <stdlib.h>

/* Every parameter of these is an integer or a pointer, and passing on too many does no harm. */
#define PARAMETERS \
	long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, \
		long l

/* clang-format off */
#define FUNCTIONS(X) \
	X(Init) X(Init_thread) X(Finalize) X(Send) X(Ssend) X(Rsend) X(Isend) X(Issend) X(Recv) \
	X(Irecv) X(Probe) X(Sendrecv) X(Wait) X(Waitall) X(Waitany) X(Request_free) X(Barrier) \
	X(Bcast) X(Reduce) X(Allreduce) X(Scan) X(Gather) X(Gatherv) X(Scatter) X(Scatterv) \
	X(Allgather) X(Allgatherv) X(Alltoall) X(Alltoallv) X(Reduce_scatter) X(Comm_dup) \
	X(Comm_split) X(Comm_create) X(Comm_free) X(Cart_create)
/* clang-format on */

#define X(name) \
	static long name##_calls; \
	int PMPI_##name(PARAMETERS); \
	int MPI_##name(PARAMETERS) \
	{ \
		name##_calls++; \
		return PMPI_##name(a, b, c, d, e, f, g, h, i, j, k, l); \
	}
FUNCTIONS(X)
#undef X

__attribute__((destructor)) static void write_counts(void)
{
	char path[32];

	snprintf(path, sizeof(path), "calls.%s", getenv("OMPI_COMM_WORLD_RANK"));

	FILE *file = fopen(path, "w");

#define X(name) fprintf(file, "MPI_" #name " %ld\n", name##_calls);
	FUNCTIONS(X)
#undef X
	fclose(file);
}
