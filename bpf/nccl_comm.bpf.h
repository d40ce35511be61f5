/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* A tap's layout, and the communicator that shows whether it is the right one. */
#ifndef NCCL_COMM_BPF_H
#define NCCL_COMM_BPF_H

#include "nccl_records.h"
#include "tap.bpf.h"

#define COMM_MAGIC 0x0280028002800280ull
#define MOST_RANKS (1 << 24)

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_TAPS);
	__type(key, __u32);
	__type(value, struct nccl_layout);
} layouts SEC(".maps");

/* For a field that some builds lack. */
#define READ_OR(hit, destination, base, offset, otherwise) \
	((offset) == NCCL_ABSENT ? (void)((destination) = (otherwise)) \
				 : (void)READ(hit, destination, (base) + (offset)))

#define TAKE_OR(hit, destination, glance, base, offset, otherwise) \
	((offset) == NCCL_ABSENT ? (void)((destination) = (otherwise)) \
				 : (void)TAKE(hit, destination, glance, (base) + (offset)))

/* A global function cannot be given a hit, so it opens its own. Returns NULL if it cannot. */
static __always_inline struct nccl_layout *open_with_layout(struct hit *hit, __u32 cookie)
{
	if (!hit_open(hit, cookie))
		return NULL;
	return bpf_map_lookup_elem(&layouts, &hit->tap);
}

static __always_inline void read_comm(struct hit *hit, const struct nccl_layout *at, __u64 address,
				      struct glance *glance, struct nccl_comm *comm)
{
	comm->address = address;
	GLANCE(*glance, address + (at->comm_hash == NCCL_ABSENT ? at->comm_rank : at->comm_hash));
	TAKE(hit, comm->rank, *glance, address + at->comm_rank);
	TAKE(hit, comm->nranks, *glance, address + at->comm_nranks);
	TAKE_OR(hit, comm->hash, *glance, address, at->comm_hash, 0);
	TAKE_OR(hit, comm->device, *glance, address, at->comm_device, -1);
	TAKE_OR(hit, comm->bus_id, *glance, address, at->comm_bus_id, 0);
	READ_OR(hit, comm->node, address - NCCL_NODE_BEFORE_LOCAL_RANK, at->comm_local_rank, -1);
}

/* Looks up one of the communicator's ranks in one of its tables of the top parent's. */
static __always_inline __u32 top_rank(struct hit *hit, __u64 comm, __u32 table_at, __u32 rank_at)
{
	__u64 table;
	__u32 rank;

	READ(hit, table, comm + table_at);
	READ(hit, rank, comm + rank_at);
	READ(hit, rank, table + rank * sizeof(rank));
	return rank;
}

/* NCCL has yet to check the pointer that its caller passed, so a bad one is no loss of ours. */
static __always_inline bool is_comm(const struct nccl_layout *at, __u64 comm)
{
	struct hit trial = { 0 };
	__u32 rank, nranks;
	__u64 magic;

	if (at->comm_rank == NCCL_ABSENT)
		return false;
	READ_OR(&trial, magic, comm, at->comm_magic, COMM_MAGIC);
	READ(&trial, rank, comm + at->comm_rank);
	READ(&trial, nranks, comm + at->comm_nranks);
	return !trial.failed && magic == COMM_MAGIC && rank < nranks && nranks <= MOST_RANKS;
}

/* Members from the start to the end of the struct must agree with each other. */
static __always_inline bool fits_layout(const struct nccl_layout *at, __u64 comm)
{
	struct hit trial = { 0 };
	__u64 word;
	__u32 proxy_rank;

	if (!is_comm(at, comm))
		return false;
	READ_OR(&trial, word, comm, at->comm_end_magic, COMM_MAGIC);
	if (word != COMM_MAGIC)
		return false;
	READ(&trial, word, comm + at->comm_proxy);
	READ(&trial, proxy_rank, word + at->proxy_rank);
	return top_rank(&trial, comm, at->comm_top_ranks, at->comm_rank) == proxy_rank &&
	       !trial.failed;
}

#endif
