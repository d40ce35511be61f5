/*
 * Calls MPI from places of every sort. Each argument is then a step: "wait" reads a line, "many"
 * makes many calls, "run" runs the plug-in, and anything else is a plug-in to load in its place.
 */
#include <dlfcn.h>
#include <mpi.h>
#include <string.h>

#include "sites.h"

static inline __attribute__((always_inline)) void inlined(double *value)
{
	NOTED(MPI_Bcast, value, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
}

static __attribute__((noinline)) int transfer(int self)
{
	double out = 0, in;
	MPI_Request request;
	MPI_Status status;

	NOTED(MPI_Sendrecv_replace, &out, 1, MPI_DOUBLE, self, 0, self, 0, MPI_COMM_WORLD, &status);
	NOTED(MPI_Recv_init, &in, 1, MPI_DOUBLE, self, 1, MPI_COMM_WORLD, &request);
	NOTED(MPI_Startall, 1, &request);
	NOTED(MPI_Send, &out, 1, MPI_DOUBLE, self, 1, MPI_COMM_WORLD);
	/* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it knows no persistent request */
	NOTED(MPI_Wait, &request, &status);
	NOTED(MPI_Irecv, &in, 1, MPI_DOUBLE, self, 2, MPI_COMM_WORLD, &request);
	NOTED(MPI_Send, &out, 1, MPI_DOUBLE, self, 2, MPI_COMM_WORLD);
	NOTED(MPI_Wait, &request, &status);
	return status.MPI_TAG != 2;
}

static void take_step(const char *step)
{
	static void *plugin;

	if (strcmp(step, "wait") == 0) {
		puts("waiting");
		getchar();
	} else if (strcmp(step, "many") == 0) {
		for (int i = 0; i < 2000; i++)
			NOTED(MPI_Barrier, MPI_COMM_SELF);
	} else if (strcmp(step, "run") == 0) {
		((int (*)(void))dlsym(plugin, "run"))();
	} else {
		if (plugin)
			dlclose(plugin);
		plugin = dlopen(step, RTLD_NOW);
		printf("plug-in at %p\n", dlsym(plugin, "run"));
	}
}

int main(int count, char **arguments)
{
	double value = 0;
	int rank;

	setlinebuf(stdout);
	NOTED(MPI_Init, &count, &arguments);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (int i = 0; i < count + 2; i++)
		NOTED(MPI_Allreduce, MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
	inlined(&value);

	int failed = transfer(rank);

	for (int i = 1; i < count; i++)
		take_step(arguments[i]);
	NOTED(MPI_Finalize, );
	return failed;
}
