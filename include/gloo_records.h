/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What Gloo's probes are told, and what they send. A record's kind is its site's. */
#ifndef GLOO_RECORDS_H
#define GLOO_RECORDS_H

#include "tap.h"

enum gloo_collective {
	GLOO_ALLREDUCE,
	GLOO_BROADCAST,
	GLOO_REDUCE,
	GLOO_ALLGATHER,
	GLOO_ALLGATHERV,
	GLOO_GATHER,
	GLOO_SCATTER,
	GLOO_ALLTOALL,
	GLOO_ALLTOALLV,
	GLOO_BARRIER,
	GLOO_COLLECTIVES
};

/* Each collective's function is the site of its own number. PyTorch's sites follow. */
enum gloo_site {
	GLOO_ENQUEUE = GLOO_COLLECTIVES,
	GLOO_EXECUTE,
	GLOO_FINISH,
	GLOO_FINISH_FAILED,
	GLOO_SEND,
	GLOO_RECV,
	GLOO_RECV_ANY,
	GLOO_POSTED,
	GLOO_WAITED,
	GLOO_SITES
};

#define GLOO_CLASS_BYTES 64
#define GLOO_PREFIX_BYTES 64
#define GLOO_PREFIXES 4
#define GLOO_OPTIONS_BYTES 152

struct gloo_layout {
	/* In each collective's options: the buffer that shows its size, or 0. */
	__u8 buffer_at[GLOO_COLLECTIVES];
	__u8 rank_at;	  /* in a context */
	__u8 old_strings; /* std::string is one pointer, as it was before C++11 */
	/* The probes find these in live objects: a group's store, and a PrefixStore's prefix. */
	__u32 store_at, prefix_at;
	__u32 searches;
};

struct gloo_member {
	__s32 rank, nranks;
};

/* The members of a group met under the same prefixes in a store, and no other group did. */
struct gloo_group {
	char prefixes[GLOO_PREFIXES][GLOO_PREFIX_BYTES]; /* innermost first */
	__u32 prefix_count;
	struct gloo_member member;
};

/* A work is PyTorch's object for one collective, from its enqueuing to its finish. */
struct gloo_work_record {
	struct record_header header;
	__u64 work;
	char class_name[GLOO_CLASS_BYTES]; /* mangled, or "" */
};

struct gloo_enqueue_record {
	struct gloo_work_record base;
	struct gloo_group group;
};

struct gloo_call_record {
	struct record_header header;
	__u64 code_base;
	__s64 buffer_bytes; /* or -1 */
	struct gloo_member member;
	__s32 base; /* the context's next member, whose value is known */
	__u8 options[GLOO_OPTIONS_BYTES];
};

struct gloo_post_record {
	struct record_header header;
	__s32 peer, tag;
	struct gloo_group group;
};

/* For GLOO_POSTED and GLOO_WAITED. */
struct gloo_request_record {
	struct record_header header;
	__u64 work;
	__s64 buffer_bytes; /* or -1 */
	__u32 failed;
};

#endif
