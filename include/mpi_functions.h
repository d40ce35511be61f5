/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* The MPI functions that are traced, and which of their parameters hold what. */
#ifndef MPI_FUNCTIONS_H
#define MPI_FUNCTIONS_H

#include <linux/types.h>

enum mpi_kind {
	MPI_KIND_OTHER,
	MPI_KIND_SEND,
	MPI_KIND_RECV,
	MPI_KIND_EXCHANGE, /* a send and a receive */
	MPI_KIND_COLLECTIVE,
	MPI_KIND_ONE_SIDED,
	MPI_KIND_START,
	MPI_KIND_COMPLETE,
	MPI_KIND_FREE_REQUEST,
	MPI_KIND_NEW_REQUEST, /* one that is not followed, but whose handle may have been another's
			       */
	MPI_KIND_FREE_COMM,
	MPI_KIND_INIT,
};

/* MPI_Send, MPI_Isend and MPI_Send_init. A one-sided call's second form is as in MPI_Rput. */
enum mpi_form { MPI_BLOCKING, MPI_IMMEDIATE, MPI_PERSISTENT, MPI_FORMS };

/* What a count parameter is. */
enum mpi_counts {
	MPI_ONE_COUNT,
	MPI_OWN_COUNT,	  /* an array, in which the caller's rank has its own */
	MPI_ALL_COUNTS,	  /* an array, all of which is moved */
	MPI_TYPED_COUNTS, /* the same, and the type is an array too */
};

/* Parameters are counted from 1, and 0 is one that the function lacks. */
struct mpi_part_parameters {
	__u8 count, type, peer, tag; /* the peer may be a root */
	__u8 counts;
};

struct mpi_function {
	__u8 kind, forms;
	__u8 shared; /* how many parameters its forms have in common */
	__u8 polls;  /* programs call it in tight loops */
	__u8 comm, window, message;
	__u8 makes; /* a request, or else a window or a message, which belongs to `comm` */

	/* The second is an exchange's receive, or else counts if buffer `in_place` is MPI_IN_PLACE.
	 */
	struct mpi_part_parameters parts[2];
	__u8 in_place;

	__u8 requests, length;
	__u8 status, flag;
	__u8 index, indices;   /* with `indices`, `index` is how many there are */
} __attribute__((aligned(8))); /* so that the probes copy it by words */

/* X(name, op, kind, forms, shared parameters, the rest) */
/* clang-format off */
#define MPI_FUNCTIONS(X) \
	X(Send,   "send", SEND, 3, 6, .comm = 6, .parts = { { 2, 3, 4, 5 } }) \
	X(Bsend,  "send", SEND, 3, 6, .comm = 6, .parts = { { 2, 3, 4, 5 } }) \
	X(Rsend,  "send", SEND, 3, 6, .comm = 6, .parts = { { 2, 3, 4, 5 } }) \
	X(Ssend,  "send", SEND, 3, 6, .comm = 6, .parts = { { 2, 3, 4, 5 } }) \
	X(Recv,   "recv", RECV, 3, 6, .comm = 6, .parts = { { 2, 3, 4, 5 } }, .status = 7) \
	X(Mrecv,  "recv", RECV, 2, 4, .message = 4, .parts = { { 2, 3 } }, .status = 5) \
	X(Sendrecv, 0, EXCHANGE, 2, 11, .comm = 11, \
	  .parts = { { 2, 3, 4, 5 }, { 7, 8, 9, 10 } }, .status = 12) \
	X(Sendrecv_replace, 0, EXCHANGE, 2, 8, .comm = 8, \
	  .parts = { { 2, 3, 4, 5 }, { 2, 3, 6, 7 } }, .status = 9) \
	X(Probe,  0, OTHER, 1, 0, .comm = 3) \
	X(Mprobe, 0, OTHER, 1, 0, .comm = 3, .makes = 4) \
	\
	X(Barrier,   "barrier",   COLLECTIVE, 3, 1, .comm = 1) \
	X(Bcast,     "broadcast", COLLECTIVE, 3, 5, .comm = 5, .parts = { { 2, 3, 4 } }) \
	X(Reduce,    "reduce",    COLLECTIVE, 3, 7, .comm = 7, .parts = { { 3, 4, 6 } }) \
	X(Allreduce, "allreduce", COLLECTIVE, 3, 6, .comm = 6, .parts = { { 3, 4 } }) \
	X(Scan,      "scan",      COLLECTIVE, 3, 6, .comm = 6, .parts = { { 3, 4 } }) \
	X(Exscan,    "scan",      COLLECTIVE, 3, 6, .comm = 6, .parts = { { 3, 4 } }) \
	X(Reduce_scatter_block, "reducescatter", COLLECTIVE, 3, 6, .comm = 6, \
	  .parts = { { 3, 4 } }) \
	X(Reduce_scatter, "reducescatter", COLLECTIVE, 3, 6, .comm = 6, \
	  .parts = { { 3, 4, .counts = MPI_OWN_COUNT } }) \
	X(Gather,     "gather",    COLLECTIVE, 3, 8, .comm = 8, .in_place = 1, \
	  .parts = { { 2, 3, 7 }, { 5, 6, 7 } }) \
	X(Gatherv,    "gather",    COLLECTIVE, 3, 9, .comm = 9, .in_place = 1, \
	  .parts = { { 2, 3, 8 }, { 5, 7, 8, .counts = MPI_OWN_COUNT } }) \
	X(Scatter,    "scatter",   COLLECTIVE, 3, 8, .comm = 8, .in_place = 4, \
	  .parts = { { 5, 6, 7 }, { 2, 3, 7 } }) \
	X(Scatterv,   "scatter",   COLLECTIVE, 3, 9, .comm = 9, .in_place = 5, \
	  .parts = { { 6, 7, 8 }, { 2, 4, 8, .counts = MPI_OWN_COUNT } }) \
	X(Allgather,  "allgather", COLLECTIVE, 3, 7, .comm = 7, .in_place = 1, \
	  .parts = { { 2, 3 }, { 5, 6 } }) \
	X(Allgatherv, "allgather", COLLECTIVE, 3, 8, .comm = 8, .in_place = 1, \
	  .parts = { { 2, 3 }, { 5, 7, .counts = MPI_OWN_COUNT } }) \
	X(Alltoall,   "alltoall",  COLLECTIVE, 3, 7, .comm = 7, .in_place = 1, \
	  .parts = { { 2, 3 }, { 5, 6 } }) \
	X(Alltoallv,  "alltoall",  COLLECTIVE, 3, 9, .comm = 9, .in_place = 1, \
	  .parts = { { 2, 4, .counts = MPI_ALL_COUNTS }, { 6, 8, .counts = MPI_ALL_COUNTS } }) \
	X(Alltoallw,  "alltoall",  COLLECTIVE, 3, 9, .comm = 9, .in_place = 1, \
	  .parts = { { 2, 4, .counts = MPI_TYPED_COUNTS }, { 6, 8, .counts = MPI_TYPED_COUNTS } }) \
	X(Neighbor_allgather,  "neighbor", COLLECTIVE, 3, 7, .comm = 7, .parts = { { 2, 3 } }) \
	X(Neighbor_allgatherv, "neighbor", COLLECTIVE, 3, 8, .comm = 8, .parts = { { 2, 3 } }) \
	X(Neighbor_alltoall,   "neighbor", COLLECTIVE, 3, 7, .comm = 7, .parts = { { 2, 3 } }) \
	X(Neighbor_alltoallv,  "neighbor", COLLECTIVE, 3, 9, .comm = 9) \
	X(Neighbor_alltoallw,  "neighbor", COLLECTIVE, 3, 9, .comm = 9) \
	\
	X(Put,            "put", ONE_SIDED, 2, 8,  .window = 8,  .parts = { { 2, 3, 4 } }) \
	X(Get,            "get", ONE_SIDED, 2, 8,  .window = 8,  .parts = { { 2, 3, 4 } }) \
	X(Accumulate,     "acc", ONE_SIDED, 2, 9,  .window = 9,  .parts = { { 2, 3, 4 } }) \
	X(Get_accumulate, "rmw", ONE_SIDED, 2, 12, .window = 12, .parts = { { 9, 10, 7 } }) \
	X(Fetch_and_op,   "rmw", ONE_SIDED, 1, 7,  .window = 7,  .parts = { { 0, 3, 4 } }) \
	X(Compare_and_swap, "rmw", ONE_SIDED, 1, 7, .window = 7, .parts = { { 0, 4, 5 } }) \
	X(Win_create,          0, OTHER, 1, 0, .comm = 5, .makes = 6) \
	X(Win_allocate,        0, OTHER, 1, 0, .comm = 4, .makes = 6) \
	X(Win_allocate_shared, 0, OTHER, 1, 0, .comm = 4, .makes = 6) \
	X(Win_create_dynamic,  0, OTHER, 1, 0, .comm = 2, .makes = 3) \
	X(Win_free,       0, OTHER, 1, 0) \
	X(Win_fence,      0, OTHER, 1, 0, .window = 2) \
	X(Win_lock,       0, OTHER, 1, 0, .window = 4, .parts = { { .peer = 2 } }) \
	X(Win_unlock,     0, OTHER, 1, 0, .window = 2, .parts = { { .peer = 1 } }) \
	X(Win_lock_all,   0, OTHER, 1, 0, .window = 2) \
	X(Win_unlock_all, 0, OTHER, 1, 0, .window = 1) \
	X(Win_post,       0, OTHER, 1, 0, .window = 3) \
	X(Win_start,      0, OTHER, 1, 0, .window = 3) \
	X(Win_complete,   0, OTHER, 1, 0, .window = 1) \
	X(Win_wait,       0, OTHER, 1, 0, .window = 1) \
	\
	X(Start,        0, START,        1, 0, .requests = 1) \
	X(Startall,     0, START,        1, 0, .requests = 2, .length = 1) \
	X(Request_free, 0, FREE_REQUEST, 1, 0, .requests = 1) \
	X(Wait,         0, COMPLETE,     1, 0, .requests = 1, .status = 2) \
	X(Waitall,      0, COMPLETE,     1, 0, .requests = 2, .length = 1, .status = 3) \
	X(Waitany,      0, COMPLETE,     1, 0, .requests = 2, .length = 1, .status = 4, .index = 3) \
	X(Waitsome,     0, COMPLETE,     1, 0, .requests = 2, .length = 1, .status = 5, .index = 3, \
	  .indices = 4) \
	\
	X(Comm_idup,           0, NEW_REQUEST, 1, 0, .comm = 1, .makes = 3) \
	X(Comm_idup_with_info, 0, NEW_REQUEST, 1, 0, .comm = 1, .makes = 4) \
	X(Grequest_start,      0, NEW_REQUEST, 1, 0, .makes = 5) \
	X(Psend_init,          0, NEW_REQUEST, 1, 0, .comm = 7, .makes = 9) \
	X(Precv_init,          0, NEW_REQUEST, 1, 0, .comm = 7, .makes = 9) \
	X(File_iread,          0, NEW_REQUEST, 1, 0, .makes = 5) \
	X(File_iwrite,         0, NEW_REQUEST, 1, 0, .makes = 5) \
	X(File_iread_all,      0, NEW_REQUEST, 1, 0, .makes = 5) \
	X(File_iwrite_all,     0, NEW_REQUEST, 1, 0, .makes = 5) \
	X(File_iread_shared,   0, NEW_REQUEST, 1, 0, .makes = 5) \
	X(File_iwrite_shared,  0, NEW_REQUEST, 1, 0, .makes = 5) \
	X(File_iread_at,       0, NEW_REQUEST, 1, 0, .makes = 6) \
	X(File_iwrite_at,      0, NEW_REQUEST, 1, 0, .makes = 6) \
	X(File_iread_at_all,   0, NEW_REQUEST, 1, 0, .makes = 6) \
	X(File_iwrite_at_all,  0, NEW_REQUEST, 1, 0, .makes = 6) \
	\
	X(Comm_dup,           0, OTHER,     1, 0, .comm = 1) \
	X(Comm_dup_with_info, 0, OTHER,     1, 0, .comm = 1) \
	X(Comm_split,         0, OTHER,     1, 0, .comm = 1) \
	X(Comm_split_type,    0, OTHER,     1, 0, .comm = 1) \
	X(Comm_create,        0, OTHER,     1, 0, .comm = 1) \
	X(Comm_create_group,  0, OTHER,     1, 0, .comm = 1) \
	X(Cart_create,        0, OTHER,     1, 0, .comm = 1) \
	X(Cart_sub,           0, OTHER,     1, 0, .comm = 1) \
	X(Intercomm_create,   0, OTHER,     1, 0, .comm = 1) \
	X(Intercomm_merge,    0, OTHER,     1, 0) \
	X(Comm_free,          0, FREE_COMM, 1, 0, .comm = 1) \
	X(Comm_disconnect,    0, FREE_COMM, 1, 0, .comm = 1) \
	X(Abort,              0, OTHER,     1, 0, .comm = 1) \
	X(Finalize,           0, OTHER,     1, 0) \
	X(Init_thread,        0, INIT,      1, 0) \
	X(Init,               0, INIT,      1, 0) \
	\
	X(Test,     0, COMPLETE, 1, 0, .polls = 1, .requests = 1, .flag = 2, .status = 3) \
	X(Testall,  0, COMPLETE, 1, 0, .polls = 1, .requests = 2, .length = 1, .flag = 3, \
	  .status = 4) \
	X(Testany,  0, COMPLETE, 1, 0, .polls = 1, .requests = 2, .length = 1, .index = 3, \
	  .flag = 4, .status = 5) \
	X(Testsome, 0, COMPLETE, 1, 0, .polls = 1, .requests = 2, .length = 1, .index = 3, \
	  .indices = 4, .status = 5) \
	X(Iprobe,   0, OTHER, 1, 0, .polls = 1, .comm = 3, .flag = 4) \
	X(Improbe,  0, OTHER, 1, 0, .polls = 1, .comm = 3, .flag = 4, .makes = 5) \
	X(Win_test, 0, OTHER, 1, 0, .polls = 1, .window = 1, .flag = 2) \
	X(Win_sync, 0, OTHER, 1, 0, .polls = 1, .window = 1) \
	X(Win_flush,           0, OTHER, 1, 0, .polls = 1, .window = 2, .parts = { { .peer = 1 } }) \
	X(Win_flush_local,     0, OTHER, 1, 0, .polls = 1, .window = 2, .parts = { { .peer = 1 } }) \
	X(Win_flush_all,       0, OTHER, 1, 0, .polls = 1, .window = 1) \
	X(Win_flush_local_all, 0, OTHER, 1, 0, .polls = 1, .window = 1)

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
static const struct mpi_function mpi_functions[] = {
#define X(name, op, its_kind, its_forms, its_shared, ...) \
	{ .kind = MPI_KIND_##its_kind, .forms = (its_forms), .shared = (its_shared), __VA_ARGS__ },
	MPI_FUNCTIONS(X)
#undef X
};
#pragma GCC diagnostic pop
/* clang-format on */

enum { MPI_ROWS = sizeof(mpi_functions) / sizeof(*mpi_functions), MPI_MOST_PARAMETERS = 14 };

/* A function's number holds its row, its form, and whether its counts have 64 bits (MPI_Send_c). */
#define MPI_NUMBER(row, form, large) ((row) << 3 | (form) << 1 | (large))
#define MPI_ROW(number) ((number) >> 3)
#define MPI_FORM(number) ((number) >> 1 & 3)
#define MPI_IS_LARGE(number) ((number) % 2)

#endif
