/* Short programs, chosen by name. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "mpi_workload.h"

#define WORLD MPI_COMM_WORLD

static char data[1 << 16];

/* Rank 1 is left waiting for a message when rank 0 ends the job. */
static void end_badly(const char *how)
{
	MPI_Request request;

	MPI_Allreduce(MPI_IN_PLACE, data, 4, MPI_INT, MPI_SUM, WORLD);
	if (world_rank) {
		MPI_Irecv(data, 1, MPI_INT, 0, 7, WORLD, &request);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
	}
	wait_at("end");
	if (!strcmp(how, "abort"))
		MPI_Abort(WORLD, 3);
	raise(SIGKILL);
}

/* A collective's count is its true position, which a trace shows but alignment does not use. */
static void count_in_sizes(void)
{
	for (int position = 1; position < (int)sizeof(data); position++) {
		usleep(rand_r(&(unsigned){ position * 31 + world_rank }) % 2000);
		if (position % 5 < 2)
			MPI_Bcast(data, position, MPI_BYTE, 0, WORLD);
		else
			MPI_Allreduce(MPI_IN_PLACE, data, position, MPI_BYTE, MPI_BOR, WORLD);
	}
}

static void only_broadcast(void)
{
	for (int i = 0; i < 20; i++)
		MPI_Bcast(data, 1, MPI_BYTE, 0, WORLD);
}

static void poll_for_messages(void)
{
	int polls = 0, done;
	MPI_Request request;

	for (int tag = 0; tag < 3; tag++) {
		MPI_Irecv(data, 4, MPI_BYTE, !world_rank, tag, WORLD, &request);
		MPI_Send(data + 8, 4, MPI_BYTE, !world_rank, tag, WORLD);
		for (done = 0; !done; polls++, usleep(2000))
			MPI_Test(&request, &done, MPI_STATUS_IGNORE);
	}
	fprintf(account, "%d\n", polls);
}

static void spin(void)
{
	for (int found; access("end", F_OK);)
		MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &found, MPI_STATUS_IGNORE);
	MPI_Barrier(WORLD);
}

/* A small send is over at once, and then its request is one that all such sends share. */
static void send_small(void)
{
	MPI_Request requests[20];

	for (int i = 0; i < 10; i++) {
		MPI_Irecv(data + 8 + i, 1, MPI_BYTE, !world_rank, i, WORLD, &requests[i]);
		MPI_Isend(data, 1, MPI_BYTE, !world_rank, i, WORLD, &requests[10 + i]);
	}
	MPI_Waitall(20, requests, MPI_STATUSES_IGNORE);
}

static void pass_nonsense(void)
{
	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
	MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
	MPI_Send(data, -1, MPI_INT, 0, 0, WORLD);
	MPI_Send(data, 1, MPI_DATATYPE_NULL, 0, -5, WORLD);
	MPI_Barrier(MPI_COMM_NULL);
	MPI_Waitall(-1, NULL, MPI_STATUSES_IGNORE);
	MPI_Alltoallv(data, NULL, NULL, MPI_DATATYPE_NULL, data + 8, NULL, NULL, MPI_DATATYPE_NULL,
		      MPI_COMM_NULL);
}

int main(int count, char **arguments)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = { { "count", count_in_sizes },   { "broadcast", only_broadcast },
		      { "poll", poll_for_messages }, { "spin", spin },
		      { "small", send_small },	     { "nonsense", pass_nonsense } };

	MPI_Init(&count, &arguments);
	open_account();
	wait_at("start");
	if (!strcmp(arguments[1], "abort") || !strcmp(arguments[1], "kill"))
		end_badly(arguments[1]);
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
		if (!strcmp(arguments[1], cases[i].name))
			cases[i].run();
	MPI_Finalize();
	return 0;
}
