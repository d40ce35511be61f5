/* What the MPI workloads share: a gate for the tracer, and an account of what they do. */
#ifndef WORKLOADS_MPI_WORKLOAD_H
#define WORKLOADS_MPI_WORKLOAD_H

#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static FILE *account;
static int world_rank, world_size;

static inline void open_account(void)
{
	char name[32];

	MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
	MPI_Comm_size(MPI_COMM_WORLD, &world_size);
	snprintf(name, sizeof(name), "account.%d", world_rank);
	account = fopen(name, "w");
	setvbuf(account, NULL, _IOLBF, 0);
}

/* Says so, and waits for the test to make a file of this name. */
static inline void wait_at(const char *gate)
{
	printf("rank %d pid %d at %s\n", world_rank, getpid(), gate);
	fflush(stdout);
	while (access(gate, F_OK))
		usleep(2000);
}

/* One line for each span, in the order of their starts: cat, name, then key=value for each arg. */
__attribute__((format(printf, 2, 3))) static inline void expect(MPI_Comm comm, const char *format,
								...)
{
	char name[MPI_MAX_OBJECT_NAME];
	int rank, size, length;
	va_list values;

	va_start(values, format);
	vfprintf(account, format, values);
	va_end(values);
	if (comm != MPI_COMM_NULL) {
		MPI_Comm_rank(comm, &rank);
		MPI_Comm_size(comm, &size);
		MPI_Comm_get_name(comm, name, &length);
		fprintf(account, " comm=%s rank=%d nranks=%d", name, rank, size);
	}
	fputc('\n', account);
}

#endif
