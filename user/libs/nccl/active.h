/* The ops that a proxy thread is working on. Cheap enough to poll: a few reads for each op. */
#ifndef LIBS_NCCL_ACTIVE_H
#define LIBS_NCCL_ACTIVE_H

#include "libs/nccl/build.h"
#include "target/memory.h"

/* Steps are NCCL's raw ones, of which `slice_steps` make a transfer. */
struct nccl_active_op {
	uint64_t sub, connection; /* as the probes' records have them */
	uint64_t number;	  /* opCount */
	uint64_t waiter;	  /* the batch that is next on its connection, or 0 */
	uint64_t base;
	uint32_t steps, posted, received, transmitted,
		done; /* the last four are 0 until it starts */
	uint32_t slice_steps, chunk_size;
	uint32_t channel, rank, peer, func, pattern, dtype, proto; /* or NCCL_ABSENT */
	bool started;
};

typedef VECTOR(struct nccl_active_op) nccl_active_list;

/*
 * Appends the ops of the `struct ncclProxyState` at `proxy`, those that are done among them.
 * Returns false if some may be missing, as when the list changes meanwhile.
 */
bool nccl_list_active(const struct nccl_layout *at, const struct memory *memory, uint64_t proxy,
		      nccl_active_list *ops);

/* What an op's connection shows. Ranks are those of the communicator that made the proxy. */
/* Fills in the counters of the op at `op->sub`, in one read. */
bool nccl_read_counters(const struct nccl_layout *at, const struct memory *memory,
			struct nccl_active_op *op);

struct nccl_link {
	enum { NCCL_LINK_NET, NCCL_LINK_OTHER, NCCL_LINK_PROFILER } kind;
	bool sends;
	uint32_t rank, peer; /* or NCCL_ABSENT */
	uint64_t resources;
};

struct nccl_link nccl_link_of(const struct nccl_layout *at, const struct memory *memory,
			      const struct nccl_active_op *op);

/* One of WAITS_FOR_, or NULL. */
const char *nccl_waits_for(const struct nccl_layout *at, const struct memory *memory,
			   const struct nccl_active_op *op, const struct nccl_link *link);

/* A member of the struct at `base`: NCCL_ABSENT, or 0 for a word, if it cannot be had. */
uint32_t nccl_member(const struct memory *memory, uint64_t base, uint32_t offset, size_t bytes);
uint64_t nccl_word(const struct memory *memory, uint64_t base, uint32_t offset);

#endif
