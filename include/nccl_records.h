/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What the NCCL probes write to the ring. Enumerations keep the target's own numbering. */
#ifndef NCCL_RECORDS_H
#define NCCL_RECORDS_H

#include "nccl_layout.h"
#include "tap.h"

enum nccl_site {
	NCCL_SITE_CALL,
	NCCL_SITE_PLAN,
	NCCL_SITE_OP_START,
	NCCL_SITE_OP_STOP,
	NCCL_SITE_STEP_STATE,
	NCCL_SITE_STEP_STOP,
	NCCL_SITE_CONTROL,
	NCCL_SITE_SENDS = 0x80, /* a flag: the site is in the sending half of the proxy */
};

enum nccl_record_kind {
	NCCL_RECORD_CALL,
	NCCL_RECORD_COLL,
	NCCL_RECORD_P2P,
	NCCL_RECORD_PLANNED_OP,
	NCCL_RECORD_PLAN,
	NCCL_RECORD_OP_START,
	NCCL_RECORD_OP_STOP,
	NCCL_RECORD_STEP_STATE,
	NCCL_RECORD_STEP_STOP,
	NCCL_RECORD_CONTROL,
	NCCL_RECORD_KINDS
};

struct nccl_comm {
	__u64 address; /* 0 if the caller passed no valid communicator */
	__u64 hash;
	__u64 bus_id;
	__s32 rank, nranks, device;
};

struct nccl_arguments {
	__u64 input, output; /* a send or a receive has its buffer in `output` */
	__u64 count;
	__u32 func, dtype;
	__s32 root; /* or the peer */
};

/* Names the ops that one rank asks of one proxy thread; op numbers are unique within it. */
struct nccl_proxy_id {
	__u64 pthread;
	__u64 local_rank;
};

struct nccl_call_record {
	struct record_header header;
	struct nccl_comm comm;
	struct nccl_arguments arguments;
};

struct nccl_task_record {
	struct record_header header;
	__u64 address;
	struct nccl_arguments arguments;
	__u32 called_func; /* differs from arguments.func where a call was split into sends */
	__u8 algo, proto, channels;
};

/* One for each collective that has proxy ops, and one for each op of a send or a receive. */
struct nccl_planned_op_record {
	struct record_header header;
	__u64 task;
	__u64 number;
	__s32 peer;
	__u8 channel, func;
};

/* Follows the plan's tasks and planned ops, from the same thread. */
struct nccl_plan_record {
	struct record_header header;
	struct nccl_comm comm;
	struct nccl_proxy_id proxy;
	__u64 launched[NCCL_COLLECTIVES]; /* earlier collectives, by function */
	__u32 items;			  /* the records that came before this one */
	__u8 persistent;		  /* belongs to a CUDA graph */
	__u8 deferred;			  /* uploaded by a CUDA callback, not by the launcher */
	__u8 last;			  /* of the plans that its calls gave */
};

struct nccl_op_record {
	struct record_header header;
	struct nccl_proxy_id proxy;
	__u64 sub; /* names the op until it stops */
	__u64 connection;
	__u64 number;
	__u64 bytes;
	__s32 channel, peer, steps, slice_steps, chunk_size;
	__u8 func, sends;
	__u8 awaited; /* at the stop: another op is queued behind this one */
};

struct nccl_step_record {
	struct record_header header;
	__u64 sub;
	__u64 bytes;
	__s32 channel, step, slice_steps, state;
	__u8 sends;
};

struct nccl_control_record {
	struct record_header header;
	__s32 state, appended;
};

#endif
