/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/*
 * What lies behind a handle. MPI has yet to check what its caller passed, so a read that fails is
 * no loss of ours: the value is just unknown.
 */
#ifndef MPI_OBJECTS_BPF_H
#define MPI_OBJECTS_BPF_H

#include "mpi_records.h"
#include "peek.bpf.h"

/* commbpf itself compiles this too, to read a process that has no probes. */
#ifdef __bpf__
#include "tap.bpf.h"
#endif

#define MOST_RANKS (1 << 26)
/* Lists are read for up to ROUNDS * ROUNDS ranks. Two short loops verify faster than one long. */
#define ROUNDS 256
#define MOST_CHECKS 4
#define MOST_COMM_WORDS 512

#define MPICH_WORLD 0x44000000
#define MPICH_SELF 0x44000001
#define MPICH_FIRST_PAIR 0x8c000000
#define MPICH_PAIRS 5
#define ABI_WORLD 0x101
#define ABI_SELF 0x102
#define ABI_CONSTANTS 4096

enum mpich_storage { MPICH_INVALID, MPICH_BUILTIN, MPICH_DIRECT, MPICH_INDIRECT };
enum mpich_kind { MPICH_COMM = 1, MPICH_TYPE = 3 };

#define MPICH_STORAGE(code) ((__u32)(code) >> 30)
#define MPICH_KIND(code) ((code) >> 26 & 15)

static __always_inline __u64 peek_handle(const struct mpi_layout *at, __u64 address)
{
	return at->handle_bytes == sizeof(__u32) ? PEEK(__u32, address) : PEEK(__u64, address);
}

static __always_inline __u64 locate(const struct mpi_layout *at, const struct mpi_place *place)
{
	__u64 address = at->code_base + place->address;

	return (place->loaded ? PEEK(__u64, address) : address) + place->then;
}

static __always_inline __u64 mpich_object(const struct mpi_layout *at, const struct mpi_pool *pool,
					  __u32 code)
{
	if (MPICH_STORAGE(code) == MPICH_INVALID)
		return 0;
	if (MPICH_STORAGE(code) != MPICH_INDIRECT)
		return locate(at, MPICH_STORAGE(code) == MPICH_BUILTIN ? &pool->builtin
								       : &pool->direct) +
		       pool->object_bytes * (code & 0x3ffffff);

	__u64 blocks = PEEK(__u64, at->code_base + pool->blocks);

	return PEEK(__u64, blocks + sizeof(__u64) * (code >> 12 & 0x3fff)) +
	       pool->object_bytes * (code & 0xfff);
}

/* These are global functions, so that the verifier checks each once. */
__noinline long comm_object(const struct mpi_layout *at, __u64 handle)
{
	if (!at || at->flavor == MPI_UNFAMILIAR)
		return 0;
	if (at->flavor == MPI_OPEN_MPI)
		return handle;
	if (at->flavor == MPI_MPICH_ABI && handle >= ABI_CONSTANTS)
		return handle;
	if (at->flavor == MPI_MPICH_ABI)
		handle = handle == ABI_WORLD ? MPICH_WORLD : handle == ABI_SELF ? MPICH_SELF : 0;
	return MPICH_KIND(handle) == MPICH_COMM ? mpich_object(at, &at->comms, handle) : 0;
}

/* Returns -1 if it is not known. */
__noinline long type_size(const struct mpi_layout *at, __u64 handle)
{
	__s64 size;

	if (!at || at->flavor == MPI_UNFAMILIAR)
		return -1;
	if (at->flavor == MPI_MPICH_ABI && handle < ABI_CONSTANTS)
		return handle >> 8 == MPI_FIRST_ABI_TYPE >> 8
			       ? at->predefined_sizes[handle & 0xff] ?: -1
			       : -1;
	if (at->flavor == MPI_MPICH) {
		__u32 code = handle;

		if (MPICH_KIND(code) != MPICH_TYPE || MPICH_STORAGE(code) == MPICH_INVALID)
			return -1;
		if (MPICH_STORAGE(code) == MPICH_BUILTIN)
			return code >> 8 & 0xff;
		if (code - MPICH_FIRST_PAIR < MPICH_PAIRS)
			return at->predefined_sizes[code & 0xff];
		handle = mpich_object(at, &at->types, code);
	}
	if (bpf_probe_read_user(&size, sizeof(size), (const void *)(handle + at->type_size)))
		return -1;
	return size < 0 ? -1 : size;
}

static __always_inline __s32 comm_size(const struct mpi_layout *at, __u64 comm)
{
	return PEEK(__s32, (at->comm_group ? PEEK(__u64, comm + at->comm_group) : comm) + at->size);
}

/* Open MPI lists a process that it has yet to talk to by its name, with the lowest bit set. */
static __always_inline __s64 member_in_list(const struct mpi_layout *at, __u64 comm, __u64 rank)
{
	enum { LIST_AFTER_SIZE = 16, RANK_IN_PROCESS = 44 };
	__u64 list = PEEK(__u64, PEEK(__u64, comm + at->comm_group) + at->size + LIST_AFTER_SIZE);
	__u64 process = PEEK(__u64, list + rank * sizeof(process));

	if (!process)
		return -1;
	return process & 1 ? process >> 32 : PEEK(__u32, process + RANK_IN_PROCESS);
}

static __always_inline __s64 member_in_group(const struct mpi_layout *at, __u64 comm, __u64 rank)
{
	struct {
		__u32 handle, references, size, rank;
		__u8 is_listed;
		__u64 list_or_first, stride;
	} group;

	if (bpf_probe_read_user(&group, sizeof(group),
				(const void *)PEEK(__u64, comm + at->roster_at)) ||
	    rank >= group.size)
		return -1;
	return (__u32)(group.is_listed ? PEEK(__u64, group.list_or_first + rank * sizeof(__u64))
				       : group.list_or_first + rank * group.stride);
}

/* Each mode has a twin, one higher, for members of the caller's own job. */
enum rank_map_mode { SAME, SHIFTED = 2, STRIDED = 4, IN_BLOCKS = 6, LISTED = 8 };

struct rank_map {
	__u32 mode, job, size;
	__u32 first, stride, block;
	__u64 owner, list;
};

static __always_inline __s64 member_in_map(const struct mpi_layout *at, __u64 comm, __u32 rank)
{
	struct rank_map map;

	if (bpf_probe_read_user(&map, sizeof(map), (const void *)(comm + at->roster_at)) ||
	    rank >= map.size)
		return -1;
	switch (map.mode & ~1u) {
	case SAME:
		return rank;
	case SHIFTED:
		return map.first + rank;
	case STRIDED:
		return map.first + rank * map.stride;
	case IN_BLOCKS:
		return map.first + rank / map.block * map.stride + rank % map.block;
	case LISTED:
		return PEEK(__u32, map.list + rank * sizeof(__u32));
	}
	return -1;
}

/* A member's world rank, or -1. */
__noinline long member(const struct mpi_layout *at, __u64 comm, __u32 rank)
{
	if (!at || at->roster == MPI_NO_ROSTER)
		return -1;
	if (at->roster == MPI_PROCESS_LIST)
		return member_in_list(at, comm, rank);
	if (at->roster == MPI_GROUP_MAP)
		return member_in_group(at, comm, rank);
	return member_in_map(at, comm, rank);
}

static __always_inline void read_context(const struct mpi_layout *at, __u64 comm, __u64 *context)
{
	bpf_probe_read_user(context, 2 * sizeof(*context), (const void *)(comm + at->comm_context));
	context[0] &= at->context_mask[0];
	context[1] &= at->context_mask[1];
}

/* MPI_COMM_WORLD's map is the identity, and MPI_COMM_SELF's is shifted by the world rank. */
__noinline int is_rank_map(__u64 in_world, __u64 in_self, __u32 world_size, __u32 world_rank)
{
	struct rank_map map;

	bpf_probe_read_user(&map, sizeof(map), (const void *)in_world);
	if (map.mode != SAME + 1 || map.job || map.size != world_size)
		return false;
	bpf_probe_read_user(&map, sizeof(map), (const void *)in_self);
	return map.mode == SHIFTED + 1 && !map.job && map.size == 1 && map.first == world_rank;
}

/* Compares the layout with what every MPI's two predefined communicators must hold. */
__noinline int check_layout(struct mpi_layout *at)
{
	if (!at)
		return 0;

	bool pooled = at->flavor != MPI_OPEN_MPI;
	__u64 world = locate(at, pooled ? &at->comms.builtin : &at->world);
	__u64 self = pooled ? world + at->comms.object_bytes : locate(at, &at->self), context[2];
	__s32 size = comm_size(at, world), rank = PEEK(__s32, world + at->comm_rank);

	/* A program that uses only sessions never sets them up. */
	if (size < 1 || comm_size(at, self) != 1)
		return 0;
	at->checks++;
	at->world_size = size;
	for (__u32 offset = 0; at->roster == MPI_RANK_MAP && offset < 8 * MOST_COMM_WORDS;
	     offset += 8)
		if (offset >= at->comms.object_bytes ||
		    is_rank_map(world + offset, self + offset, size, rank)) {
			at->roster_at = offset;
			break;
		}
	at->knows_members = member(at, world, 0) == 0 && member(at, world, size - 1) == size - 1 &&
			    member(at, self, 0) == rank;
	read_context(at, world, context);
	if (context[0] | context[1])
		return 0;
	read_context(at, self, context);
	/* MPICH keeps four bits for its own use, and a wide context begins with its session's
	 * number. */
	if (at->context_mask[1])
		at->knows_context = !context[0] && context[1];
	else
		at->knows_context = context[0] == (pooled ? 1 << 4 : 1);
	return 0;
}

/* Returns whether there are more. The hash is 0 if one cannot be read. */
__noinline int hash_round(const struct mpi_layout *at, __u64 object, __u32 first,
			  struct mpi_comm *comm)
{
	if (!comm)
		return false;
	for (__u32 i = 0; i < ROUNDS; i++) {
		if (first + i >= (__u32)comm->nranks)
			return false;

		__s64 world_rank = member(at, object, first + i);

		comm->members = world_rank < 0 ? 0
					       : (comm->members + world_rank) * 0x9e3779b97f4a7c15 |
							 1ull << 63;
		if (!comm->members)
			return false;
	}
	return true;
}

#ifdef __bpf__
struct members_key {
	__u32 process, gaps;
	__u64 comm;
};

/* So that a communicator's members are read once. Its free takes it out, unless in a gap. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, struct members_key);
	__type(value, struct mpi_comm);
} known_members SEC(".maps");

__noinline int read_members(const struct mpi_layout *at, __u64 object, int is_freed,
			    struct mpi_comm *comm)
{
	struct members_key key = { bpf_get_current_pid_tgid() >> 32, at ? at->gaps : 0, object };
	const struct mpi_comm *known = bpf_map_lookup_elem(&known_members, &key);

	if (!comm)
		return 0;
	if (known && known->nranks == comm->nranks && known->rank == comm->rank &&
	    known->context[0] == comm->context[0] && known->context[1] == comm->context[1]) {
		comm->members = known->members;
	} else {
		comm->members = 1;
		for (__u32 i = 0; i < ROUNDS && hash_round(at, object, i * ROUNDS, comm); i++)
			continue;

		/* Older kernels take a map's key or value only from the caller's own stack. */
		struct mpi_comm copy = *comm;

		bpf_map_update_elem(&known_members, &key, &copy, BPF_ANY);
	}
	if (is_freed)
		bpf_map_delete_elem(&known_members, &key);
	return 0;
}
#else
__noinline int read_members(const struct mpi_layout *at, __u64 object, int is_freed,
			    struct mpi_comm *comm)
{
	(void)is_freed;
	comm->members = 1;
	for (__u32 i = 0; i < ROUNDS && hash_round(at, object, i * ROUNDS, comm); i++)
		continue;
	return 0;
}
#endif

/* All but the members. It stands apart, as older kernels leave little stack for a glance. */
__noinline int read_comm_itself(const struct mpi_layout *at, __u64 object, struct mpi_comm *comm)
{
	struct short_glance glance;
	__u32 rank, nranks, inter;
	__u64 group = object;

	if (!at || !comm)
		return false;
	GLANCE(glance,
	       object + (at->comm_context < at->comm_rank ? at->comm_context : at->comm_rank) / 8 *
				8);
	GLIMPSE(rank, glance, object + at->comm_rank);
	if (at->comm_group)
		GLIMPSE(group, glance, object + at->comm_group);
	GLIMPSE(nranks, glance, group + at->size);
	if (rank >= nranks || nranks > MOST_RANKS)
		return false;
	GLIMPSE(inter, glance, object + at->comm_inter);
	comm->is_inter = inter & 1;
	if (comm->is_inter)
		return false;
	comm->rank = rank;
	comm->nranks = nranks;
	for (int i = 0; i < 4 && (__u32)(at->context_mask[i / 2] >> 32 * (i % 2)); i++) {
		GLIMPSE(rank, glance, object + at->comm_context + sizeof(rank) * i);
		comm->context[i / 2] |= (__u64)rank << 32 * (i % 2) & at->context_mask[i / 2];
	}
	return true;
}

/* `comm` is zeroed. */
static __always_inline void read_comm(struct mpi_layout *at, __u64 handle, int is_freed,
				      struct mpi_comm *comm)
{
	__u64 object = comm_object(at, handle);

	if (!object || !read_comm_itself(at, object, comm))
		return;
	if (!(at->knows_context && at->knows_members) && at->checks < MOST_CHECKS)
		check_layout(at);
	if (!at->knows_context) {
		comm->context[0] = comm->context[1] = 0;
		return;
	}
	if (at->knows_members)
		read_members(at, object, is_freed, comm);
	/* The parts of a split share a context, so only their members tell them apart. */
	comm->is_identified = comm->members || comm->nranks == at->world_size;
}

#endif
