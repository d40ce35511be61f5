/* Short programs, chosen by name. */
#include <pthread.h>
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

/* The second has the first's context, size and outer members. */
static void regroup(void)
{
	for (int left_out = 1; left_out <= 2; left_out++) {
		MPI_Comm comm;

		MPI_Comm_split(WORLD, world_rank == left_out ? MPI_UNDEFINED : 0, 0, &comm);
		if (comm == MPI_COMM_NULL)
			continue;
		MPI_Bcast(data, left_out, MPI_BYTE, 0, comm);
		MPI_Comm_free(&comm);
	}
}

/* A receive's tag is also how many bytes come. */
static void drain(void)
{
	enum { REQUESTS = 2000 };
	static MPI_Request requests[REQUESTS];
	static char room[REQUESTS][REQUESTS];
	MPI_Status status;
	int index;

	for (int tag = 0; tag < REQUESTS; tag++)
		MPI_Irecv(room[tag], REQUESTS, MPI_BYTE, 0, tag, MPI_COMM_SELF, &requests[tag]);
	for (int tag = REQUESTS - 1; tag >= 0; tag--) {
		MPI_Send(data, tag, MPI_BYTE, 0, tag, MPI_COMM_SELF);
		MPI_Waitany(REQUESTS, requests, &index, &status);
	}
}

static void *exchange_with_self(void *tag)
{
	char room[64];

	for (int i = 0; i < 200; i++) {
		MPI_Request request;
		MPI_Status status;

		MPI_Irecv(room, sizeof(room), MPI_BYTE, 0, (long)tag, MPI_COMM_SELF, &request);
		MPI_Send(data, (long)tag, MPI_BYTE, 0, (long)tag, MPI_COMM_SELF);
		MPI_Wait(&request, &status);
	}
	return NULL;
}

static void use_threads(void)
{
	pthread_t threads[3];

	for (long i = 0; i < 3; i++)
		pthread_create(&threads[i], NULL, exchange_with_self, (void *)(i + 1));
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
}

static void send_and_poll(int tag, MPI_Request *request)
{
	MPI_Send(data + 64, 8, MPI_BYTE, 0, tag, WORLD);
	for (int done = 0; !done;)
		MPI_Test(request, &done, MPI_STATUS_IGNORE);
}

/* Unseen polls end requests and find messages, and then the handles are used again. */
static void reuse_handles(void)
{
	MPI_Request request;
	MPI_Message message;
	MPI_Status status;
	MPI_Comm twin;

	MPI_Irecv(data, 8, MPI_BYTE, 0, 1, WORLD, &request);
	send_and_poll(1, &request);
	MPI_Comm_idup(WORLD, &twin, &request);
	MPI_Wait(&request, &status);

	MPI_Recv_init(data, 8, MPI_BYTE, 0, 2, WORLD, &request);
	MPI_Start(&request);
	send_and_poll(2, &request);
	MPI_Wait(&request, &status);

	for (int unseen = 0; unseen < 2; unseen++) {
		MPI_Isend(data + 64, 8, MPI_BYTE, 0, 3 + unseen, unseen ? twin : WORLD, &request);
		if (!unseen)
			MPI_Mprobe(0, 3, WORLD, &message, &status);
		for (int found = !unseen; !found;)
			MPI_Improbe(0, 4, twin, &found, &message, &status);
		MPI_Mrecv(data, 8, MPI_BYTE, &message, &status);
		MPI_Wait(&request, &status);
	}
}

static void flood(void)
{
	for (int i = 0; i < 30000; i++)
		MPI_Barrier(WORLD);
	wait_at("end");
	MPI_Bcast(data, 1, MPI_BYTE, 0, WORLD);
}

int main(int count, char **arguments)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = { { "count", count_in_sizes },
		      { "broadcast", only_broadcast },
		      { "poll", poll_for_messages },
		      { "spin", spin },
		      { "regroup", regroup },
		      { "drain", drain },
		      { "threads", use_threads },
		      { "reuse", reuse_handles },
		      { "flood", flood },
		      { "small", send_small },
		      { "nonsense", pass_nonsense } };

	int given;

	MPI_Init_thread(&count, &arguments,
			strcmp(arguments[1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE,
			&given);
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
