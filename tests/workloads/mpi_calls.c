/* Calls of every sort, on two to four ranks. With an argument, also those that came with MPI 4. */
#include "mpi_workload.h"

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define MPI_Allreduce_init MPIX_Allreduce_init
#define IS_OPEN_MPI_4 1
#else
#define IS_OPEN_MPI_4 0
#endif

#define WORLD MPI_COMM_WORLD
#define NONE MPI_COMM_NULL

enum { MOST_RANKS = 8, MANY = 70 };

static double out[4096], in[4096];
static int next, previous;

static int size_of(MPI_Datatype type)
{
	int size;

	MPI_Type_size(type, &size);
	return size;
}

static void barrier(MPI_Comm comm)
{
	expect(comm, "coll MPI_Barrier op=barrier bytes=0");
	MPI_Barrier(comm);
}

static void wait_for(MPI_Request *request, MPI_Status *status)
{
	expect(NONE, "api MPI_Wait");
	MPI_Wait(request, status);
}

#define DOUBLES "dtype=float64 count=%d bytes=%d"
#define OF(count) (count), 8 * (count)

static void even_collectives(void)
{
	int root = world_size - 1, is_root = world_rank == root;

	expect(WORLD, "coll MPI_Bcast op=broadcast root=%d " DOUBLES, root, OF(3));
	MPI_Bcast(out, 3, MPI_DOUBLE, root, WORLD);
	expect(WORLD, "coll MPI_Reduce op=reduce root=%d " DOUBLES, root, OF(4));
	MPI_Reduce(out, in, 4, MPI_DOUBLE, MPI_SUM, root, WORLD);
	expect(WORLD, "coll MPI_Allreduce op=allreduce " DOUBLES, OF(5));
	MPI_Allreduce(MPI_IN_PLACE, in, 5, MPI_DOUBLE, MPI_SUM, WORLD);
	expect(WORLD, "coll MPI_Scan op=scan " DOUBLES, OF(6));
	MPI_Scan(out, in, 6, MPI_DOUBLE, MPI_SUM, WORLD);
	expect(WORLD, "coll MPI_Exscan op=scan " DOUBLES, OF(7));
	MPI_Exscan(out, in, 7, MPI_DOUBLE, MPI_SUM, WORLD);
	expect(WORLD, "coll MPI_Reduce_scatter_block op=reducescatter " DOUBLES, OF(8));
	MPI_Reduce_scatter_block(out, in, 8, MPI_DOUBLE, MPI_SUM, WORLD);

	/* What MPI ignores is given values that would show if commbpf did not. */
	for (int in_place = 0; in_place < 2; in_place++) {
		int at_root = in_place && is_root;

		expect(WORLD, "coll MPI_Gather op=gather root=%d " DOUBLES, root, OF(9));
		MPI_Gather(at_root ? MPI_IN_PLACE : out, at_root ? 99 : 9,
			   at_root ? MPI_CHAR : MPI_DOUBLE, in, is_root ? 9 : 99, MPI_DOUBLE, root,
			   WORLD);
		expect(WORLD, "coll MPI_Scatter op=scatter root=%d " DOUBLES, root, OF(10));
		MPI_Scatter(out, is_root ? 10 : 99, MPI_DOUBLE, at_root ? MPI_IN_PLACE : in,
			    at_root ? 99 : 10, MPI_DOUBLE, root, WORLD);
		expect(WORLD, "coll MPI_Allgather op=allgather " DOUBLES, OF(11));
		MPI_Allgather(in_place ? MPI_IN_PLACE : out, in_place ? 0 : 11,
			      in_place ? MPI_DATATYPE_NULL : MPI_DOUBLE, in, 11, MPI_DOUBLE, WORLD);
		expect(WORLD, "coll MPI_Alltoall op=alltoall " DOUBLES, OF(12));
		MPI_Alltoall(in_place ? MPI_IN_PLACE : out, in_place ? 0 : 12, MPI_DOUBLE, in, 12,
			     MPI_DOUBLE, WORLD);
	}
}

static void uneven_collectives(void)
{
	int counts[MOST_RANKS], places[MOST_RANKS], byte_places[MOST_RANKS], pairs[MOST_RANKS];
	int own = 2 + world_rank, total = 0, typed_bytes = 0;
	MPI_Datatype types[MOST_RANKS];

	for (int rank = 0; rank < world_size; rank++) {
		counts[rank] = 2 + rank;
		places[rank] = 32 * rank;
		byte_places[rank] = 256 * rank;
		total += pairs[rank] = 1 + rank + world_rank;
		types[rank] = pairs[rank] % 2 ? MPI_SHORT : MPI_DOUBLE;
		typed_bytes += pairs[rank] * size_of(types[rank]);
	}
	expect(WORLD, "coll MPI_Reduce_scatter op=reducescatter " DOUBLES, OF(own));
	MPI_Reduce_scatter(out, in, counts, MPI_DOUBLE, MPI_SUM, WORLD);
	for (int in_place = 0; in_place < 2; in_place++) {
		int at_root = in_place && world_rank == 1;
		void *from = in_place ? MPI_IN_PLACE : out;

		expect(WORLD, "coll MPI_Gatherv op=gather root=1 " DOUBLES, OF(own));
		MPI_Gatherv(at_root ? MPI_IN_PLACE : out, at_root ? 99 : own, MPI_DOUBLE, in,
			    counts, places, MPI_DOUBLE, 1, WORLD);
		expect(WORLD, "coll MPI_Scatterv op=scatter root=1 " DOUBLES, OF(own));
		MPI_Scatterv(out, counts, places, MPI_DOUBLE, at_root ? MPI_IN_PLACE : in,
			     at_root ? 99 : own, MPI_DOUBLE, 1, WORLD);
		expect(WORLD, "coll MPI_Allgatherv op=allgather " DOUBLES, OF(own));
		MPI_Allgatherv(from, in_place ? 0 : own, MPI_DOUBLE, in, counts, places, MPI_DOUBLE,
			       WORLD);
		expect(WORLD, "coll MPI_Alltoallv op=alltoall summed=True " DOUBLES, OF(total));
		MPI_Alltoallv(from, in_place ? counts : pairs, places, MPI_DOUBLE, in, pairs,
			      places, MPI_DOUBLE, WORLD);
	}
	expect(WORLD, "coll MPI_Alltoallw op=alltoall summed=True bytes=%d", typed_bytes);
	MPI_Alltoallw(out, pairs, byte_places, types, in, pairs, byte_places, types, WORLD);
}

static void broadcast_three(MPI_Datatype type, const char *word)
{
	expect(WORLD, "coll MPI_Bcast op=broadcast root=0 count=3 bytes=%d %s%s", 3 * size_of(type),
	       *word ? "dtype=" : "", word);
	MPI_Bcast(out, 3, type, 0, WORLD);
}

static void types(void)
{
	const struct {
		MPI_Datatype type;
		const char *word;
	} predefined[] = {
		{ MPI_BYTE, "byte" },
		{ MPI_CHAR, "char" },
		{ MPI_SIGNED_CHAR, "int8" },
		{ MPI_SHORT, "int16" },
		{ MPI_INT, "int32" },
		{ MPI_LONG, "int64" },
		{ MPI_LONG_LONG, "int64" },
		{ MPI_UNSIGNED_CHAR, "uint8" },
		{ MPI_UNSIGNED_SHORT, "uint16" },
		{ MPI_UNSIGNED, "uint32" },
		{ MPI_UNSIGNED_LONG, "uint64" },
		{ MPI_INT8_T, "int8" },
		{ MPI_INT16_T, "int16" },
		{ MPI_INT32_T, "int32" },
		{ MPI_INT64_T, "int64" },
		{ MPI_UINT8_T, "uint8" },
		{ MPI_UINT16_T, "uint16" },
		{ MPI_UINT32_T, "uint32" },
		{ MPI_UINT64_T, "uint64" },
		{ MPI_AINT, "int64" },
		{ MPI_OFFSET, "int64" },
		{ MPI_COUNT, "int64" },
		{ MPI_C_BOOL, "bool" },
		{ MPI_FLOAT, "float32" },
		{ MPI_LONG_DOUBLE, "longdouble" },
		{ MPI_C_FLOAT_COMPLEX, "complex64" },
		{ MPI_C_DOUBLE_COMPLEX, "complex128" },
		{ MPI_2INT, "pair" },
		{ MPI_FLOAT_INT, "pair" },
		{ MPI_DOUBLE_INT, "pair" },
		{ MPI_LONG_INT, "pair" },
		{ MPI_SHORT_INT, "pair" },
		{ MPI_LONG_DOUBLE_INT, "pair" },
	};
	MPI_Datatype derived[MANY + 64];

	for (size_t i = 0; i < sizeof(predefined) / sizeof(*predefined); i++)
		broadcast_three(predefined[i].type, predefined[i].word);
	/* MPICH keeps its first few in an array, and the rest in blocks. */
	for (int i = 0; i < MANY + 64; i++) {
		MPI_Type_vector(1 + i, 2, 5, MPI_INT, &derived[i]);
		MPI_Type_commit(&derived[i]);
		if (i % 19 == 0)
			broadcast_three(derived[i], "");
	}
	for (int i = 0; i < MANY + 64; i++)
		MPI_Type_free(&derived[i]);
}

static void post_receive(int tag, MPI_Request *request)
{
	expect(WORLD,
	       "p2p MPI_Irecv op=recv peer=%d tag=%d dtype=float64 count=9 bytes=16 waited=True",
	       previous, tag);
	MPI_Irecv(in + (size_t)16 * tag, 9, MPI_DOUBLE, MPI_ANY_SOURCE, tag, WORLD, request);
}

static void send_two(int tag)
{
	expect(WORLD, "p2p MPI_Send op=send peer=%d tag=%d " DOUBLES, next, tag, OF(2));
	MPI_Send(out, 2, MPI_DOUBLE, next, tag, WORLD);
}

static void blocking_messages(void)
{
	MPI_Message message;
	MPI_Status status;

	send_two(1);
	expect(WORLD, "p2p MPI_Recv op=recv peer=%d tag=1 dtype=float64 count=9 bytes=16",
	       previous);
	MPI_Recv(in, 9, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
	send_two(2);
	expect(WORLD, "p2p MPI_Recv op=recv at_most=True " DOUBLES, OF(9));
	MPI_Recv(in, 9, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
	expect(WORLD, "p2p MPI_Send op=send tag=3 dtype=float64 count=2 bytes=0");
	MPI_Send(out, 2, MPI_DOUBLE, MPI_PROC_NULL, 3, WORLD);

	send_two(4);
	expect(WORLD, "api MPI_Mprobe");
	MPI_Mprobe(MPI_ANY_SOURCE, 4, WORLD, &message, &status);
	expect(WORLD, "p2p MPI_Mrecv op=recv peer=%d tag=4 " DOUBLES, previous, OF(2));
	MPI_Mrecv(in, 2, MPI_DOUBLE, &message, &status);

	expect(WORLD, "api MPI_Sendrecv");
	expect(WORLD, "p2p MPI_Sendrecv op=send peer=%d tag=5 " DOUBLES, next, OF(3));
	expect(WORLD, "p2p MPI_Sendrecv op=recv peer=%d tag=5 dtype=float64 count=9 bytes=24",
	       previous);
	MPI_Sendrecv(out, 3, MPI_DOUBLE, next, 5, in, 9, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG,
		     WORLD, &status);
	/* Open MPI does this by calling the one above. */
	expect(WORLD, "api MPI_Sendrecv_replace");
	expect(WORLD, "p2p MPI_Sendrecv_replace op=send peer=%d tag=6 " DOUBLES, next, OF(4));
	expect(WORLD, "p2p MPI_Sendrecv_replace op=recv peer=%d tag=6 " DOUBLES, previous, OF(4));
	MPI_Sendrecv_replace(in, 4, MPI_DOUBLE, next, 6, previous, 6, WORLD, &status);
}

static void requests(void)
{
	MPI_Request pending[MANY];
	MPI_Status statuses[MANY];
	int indices[MANY], done;

	post_receive(7, &pending[0]);
	expect(WORLD, "p2p MPI_Issend op=send peer=%d tag=7 waited=True " DOUBLES, next, OF(2));
	MPI_Issend(out, 2, MPI_DOUBLE, next, 7, WORLD, &pending[1]);
	wait_for(&pending[1], MPI_STATUS_IGNORE);
	wait_for(&pending[0], statuses);

	for (int tag = 0; tag < MANY; tag++)
		post_receive(tag, &pending[tag]);
	for (int tag = 0; tag < MANY; tag++)
		send_two(tag);
	expect(NONE, "api MPI_Waitany");
	MPI_Waitany(3, pending + 10, &done, statuses);
	expect(NONE, "api MPI_Waitsome");
	MPI_Waitsome(MANY / 2, pending + MANY / 2, &done, indices, statuses);
	expect(NONE, "api MPI_Waitall");
	MPI_Waitall(MANY, pending, statuses);

	expect(WORLD, "p2p MPI_Irecv op=recv tag=99 dtype=float64 count=9 bytes=0 waited=True");
	MPI_Irecv(in, 9, MPI_DOUBLE, MPI_ANY_SOURCE, 99, WORLD, pending);
	MPI_Cancel(pending);
	wait_for(pending, statuses);

	expect(WORLD, "coll MPI_Iallreduce op=allreduce waited=True " DOUBLES, OF(13));
	MPI_Iallreduce(out, in, 13, MPI_DOUBLE, MPI_SUM, WORLD, &pending[0]);
	expect(WORLD, "coll MPI_Ibcast op=broadcast root=1 waited=True " DOUBLES, OF(14));
	MPI_Ibcast(in + 100, 14, MPI_DOUBLE, 1, WORLD, &pending[1]);
	expect(NONE, "api MPI_Waitall");
	MPI_Waitall(2, pending, statuses);
}

static void persistent_requests(void)
{
	MPI_Request pair[2];
	MPI_Status statuses[2];

	expect(WORLD, "api MPI_Recv_init");
	MPI_Recv_init(in, 9, MPI_DOUBLE, MPI_ANY_SOURCE, 8, WORLD, &pair[0]);
	expect(WORLD, "api MPI_Send_init");
	MPI_Send_init(out, 5, MPI_DOUBLE, next, 8, WORLD, &pair[1]);
	for (int round = 0; round < 2; round++) {
		expect(NONE, "api MPI_Startall");
		expect(WORLD,
		       "p2p MPI_Startall op=recv peer=%d tag=8 dtype=float64 count=9 bytes=40 "
		       "waited=True",
		       previous);
		expect(WORLD, "p2p MPI_Startall op=send peer=%d tag=8 waited=True " DOUBLES, next,
		       OF(5));
		MPI_Startall(2, pair);
		expect(NONE, "api MPI_Waitall");
		MPI_Waitall(2, pair, statuses);
	}
	/* It is inactive, so this completes nothing. */
	wait_for(pair, statuses);
	for (int i = 0; i < 2; i++) {
		expect(NONE, "api MPI_Request_free");
		MPI_Request_free(&pair[i]);
	}
}

static void one_sided(void)
{
	MPI_Request request;
	MPI_Win window;
	long one = 1, old;
	void *memory;

	expect(WORLD, "api MPI_Win_allocate");
	MPI_Win_allocate(1024, 8, MPI_INFO_NULL, WORLD, &memory, &window);
	expect(WORLD, "api MPI_Win_lock peer=%d", next);
	MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
	expect(WORLD, "rma MPI_Put op=put peer=%d " DOUBLES, next, OF(3));
	MPI_Put(out, 3, MPI_DOUBLE, next, 0, 3, MPI_DOUBLE, window);
	expect(WORLD, "rma MPI_Get op=get peer=%d " DOUBLES, next, OF(4));
	MPI_Get(in, 4, MPI_DOUBLE, next, 10, 4, MPI_DOUBLE, window);
	expect(WORLD, "rma MPI_Accumulate op=acc peer=%d " DOUBLES, next, OF(5));
	MPI_Accumulate(out, 5, MPI_DOUBLE, next, 20, 5, MPI_DOUBLE, MPI_SUM, window);
	expect(WORLD, "rma MPI_Get_accumulate op=rmw peer=%d " DOUBLES, next, OF(6));
	MPI_Get_accumulate(NULL, 0, MPI_DOUBLE, in + 10, 6, MPI_DOUBLE, next, 30, 6, MPI_DOUBLE,
			   MPI_NO_OP, window);
	expect(WORLD, "rma MPI_Fetch_and_op op=rmw peer=%d dtype=int64 count=1 bytes=8", next);
	MPI_Fetch_and_op(&one, &old, MPI_LONG, next, 40, MPI_SUM, window);
	expect(WORLD, "rma MPI_Compare_and_swap op=rmw peer=%d dtype=int64 count=1 bytes=8", next);
	MPI_Compare_and_swap(&one, &one, in + 20, MPI_LONG, next, 41, window);
	expect(WORLD, "rma MPI_Rget op=get peer=%d waited=either " DOUBLES, next, OF(7));
	MPI_Rget(in + 30, 7, MPI_DOUBLE, next, 50, 7, MPI_DOUBLE, window, &request);
	wait_for(&request, MPI_STATUS_IGNORE);
	expect(WORLD, "api MPI_Win_unlock peer=%d", next);
	MPI_Win_unlock(next, window);
	expect(NONE, "api MPI_Win_free");
	MPI_Win_free(&window);
}

/* `members` has a bit for each world rank, and orders them by `key`. */
static MPI_Comm split(const char *label, int members, int key)
{
	int color = members >> world_rank & 1;
	char name[32];
	MPI_Comm comm;

	expect(WORLD, "api MPI_Comm_split");
	MPI_Comm_split(WORLD, color, key, &comm);
	snprintf(name, sizeof(name), "%s-%d", label, color);
	MPI_Comm_set_name(comm, name);
	return comm;
}

static void communicators(void)
{
	enum { SPLITS = 12 };
	MPI_Comm comms[SPLITS];
	char label[16];

	/* Enough to outgrow MPICH's array, with members in runs, strides and no order. */
	for (int i = 0; i < SPLITS; i++) {
		snprintf(label, sizeof(label), "split%d", i);
		comms[i] = split(label, i, i % 3 ? world_rank : -world_rank);
		barrier(comms[i]);
	}
	for (int i = 0; i < SPLITS; i++) {
		expect(comms[i], "api MPI_Comm_free");
		MPI_Comm_free(&comms[i]);
	}
}

static void two_groups(void)
{
	MPI_Comm half = split("half", 0xe, world_rank), both;

	expect(half, "api MPI_Intercomm_create");
	MPI_Intercomm_create(half, 0, WORLD, !world_rank, 50, &both);
	expect(NONE, "coll MPI_Bcast op=broadcast");
	MPI_Bcast(out, 3, MPI_DOUBLE, world_rank ? 0 : MPI_ROOT, both);
}

static void since_mpi_4(void)
{
#if MPI_VERSION >= 4
	MPI_Request request;

	expect(WORLD, "coll MPI_Allreduce_c op=allreduce " DOUBLES, OF(15));
	MPI_Allreduce_c(out, in, 15, MPI_DOUBLE, MPI_SUM, WORLD);
	expect(WORLD, "p2p MPI_Send_c op=send tag=1 dtype=float64 count=5000000000 bytes=0");
	MPI_Send_c(out, 5000000000, MPI_DOUBLE, MPI_PROC_NULL, 1, WORLD);
	expect(WORLD, "api MPI_Isendrecv");
	expect(WORLD, "p2p MPI_Isendrecv op=send peer=%d tag=1 waited=True " DOUBLES, next, OF(2));
	expect(WORLD, "p2p MPI_Isendrecv op=recv peer=%d tag=1 waited=True at_most=True " DOUBLES,
	       previous, OF(2));
	MPI_Isendrecv(out, 2, MPI_DOUBLE, next, 1, in, 2, MPI_DOUBLE, previous, 1, WORLD, &request);
	wait_for(&request, MPI_STATUS_IGNORE);
#endif
}

static void persistent_collective(void)
{
	MPI_Request request;

	expect(WORLD, "api MPI_Allreduce_init");
	MPI_Allreduce_init(out, in, 16, MPI_DOUBLE, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
	/* Open MPI 4 ends this by a jump through a pointer. */
	expect(NONE, "api MPI_Start %s", IS_OPEN_MPI_4 ? "timing=launch" : "");
	expect(WORLD, "coll MPI_Start op=allreduce waited=True " DOUBLES, OF(16));
	MPI_Start(&request);
	wait_for(&request, MPI_STATUS_IGNORE);
	expect(NONE, "api MPI_Request_free");
	MPI_Request_free(&request);
}

int main(int count, char **arguments)
{
	MPI_Init(&count, &arguments);
	open_account();
	next = (world_rank + 1) % world_size;
	previous = (world_rank + world_size - 1) % world_size;
	for (int i = 0; i < 3; i++)
		MPI_Barrier(WORLD);
	wait_at("start");

	even_collectives();
	uneven_collectives();
	types();
	blocking_messages();
	barrier(WORLD);
	requests();
	persistent_requests();
	persistent_collective();
	one_sided();
	communicators();
	two_groups();
	if (count > 1)
		since_mpi_4();
	expect(NONE, "api MPI_Finalize");
	MPI_Finalize();
	return 0;
}
