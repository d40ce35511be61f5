/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Where one build of MPI keeps what the probes read, and what they write to the ring. */
#ifndef MPI_RECORDS_H
#define MPI_RECORDS_H

#include "frame_records.h"

enum mpi_flavor {
	MPI_UNFAMILIAR, /* only the calls' names and times can be had */
	MPI_OPEN_MPI,	/* a handle is a pointer */
	MPI_MPICH,	/* a handle is a 32-bit code */
	MPI_MPICH_ABI,	/* the standard's small constants, or a pointer to that code */
};

/* Addresses in a layout count from the tap's `code_base`. */
struct mpi_place {
	__s64 address;
	__s64 then;   /* added last */
	__u64 loaded; /* the address is of a pointer, as in the GOT */
};

/* MPICH's objects of one kind. A code's top two bits choose among the three. */
struct mpi_pool {
	struct mpi_place builtin, direct;
	__s64 blocks;
	__u64 object_bytes;
};

/* How a communicator gives its members' world ranks. */
enum mpi_roster {
	MPI_NO_ROSTER,
	MPI_PROCESS_LIST, /* Open MPI */
	MPI_GROUP_MAP,	  /* MPICH 5 */
	MPI_RANK_MAP,	  /* MPICH 4's ch4 device; the probes find its offset */
};

#define MPI_FIRST_ABI_TYPE 0x200

struct mpi_layout {
	__u32 flavor;
	__u32 handle_bytes, status_bytes;
	__u64 in_place, no_status;
	__s64 image_end;

	struct mpi_place world, self; /* Open MPI's */
	struct mpi_pool comms, types; /* MPICH's */
	__u32 comm_rank, comm_inter;
	__u32 comm_group, size; /* the size is in the group if the first is not 0 */
	__u32 type_size, type_index;
	__u8 predefined_sizes[256]; /* of the standard ABI's types, or of MPICH's pairs */

	/* No getter shows these, so they are not used until MPI_COMM_WORLD and _SELF bear them out.
	 */
	__u32 comm_context, roster, roster_at;
	__u64 context_mask[2];

	/* The probes' own. */
	__u64 code_base;
	__u32 gaps, checks, knows_context, knows_members;
	__s32 world_size;
	__u64 calls_kept; /* at least as many as are in `open_calls`; with none, an exit need not
			     look */
};

enum mpi_record_kind { MPI_RECORD_ARRAY = FRAME_EVENTS };

struct mpi_comm {
	__u64 context[2];
	__u64 members;	    /* a hash of their world ranks, or 0 */
	__s32 rank, nranks; /* no ranks if it could not be read, or joins two groups */
	__u32 is_inter;
	__u32 is_identified; /* no other communicator of the job has the same context and members */
};

struct mpi_part {
	__s64 count, bytes; /* or -1 */
	__s32 peer, tag;
	__u32 type; /* a predefined type's handle; in Open MPI, Fortran's */
	__u32 is_summed;
};

/* A call's record has this much of an array. The rest comes in records of its own. */
#define MPI_HEAD_BYTES 32
#define MPI_CHUNK_BYTES 256

struct mpi_head {
	__u32 bytes;
	__u8 data[MPI_HEAD_BYTES];
};

struct mpi_entry_record {
	struct frame_record frame;
	struct mpi_comm comm;
	struct mpi_part parts[2];
	__u64 object; /* a window or a message */
	struct mpi_head requests;
	__u32 is_from_library;
};

struct mpi_exit_record {
	struct frame_record frame;
	__u64 made; /* a request, a window or a message; the request that ended of many; or 0 */
	__s32 result, flag, index;
	struct mpi_head statuses;
	__u32 has_outputs;
	__u32 is_complete; /* the request is the one that stands for all that need no waiting */
};

enum mpi_array { MPI_REQUESTS, MPI_STATUSES, MPI_INDICES, MPI_ARRAYS };

/* Follows its entry, or comes before its exit. */
struct mpi_array_record {
	struct record_header header;
	__u64 stack;
	__u32 array, offset, bytes;
	__u8 data[MPI_CHUNK_BYTES];
};

#endif
