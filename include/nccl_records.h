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
	NCCL_SITE_API, /* a public function of a build that shows only its calls */

	/* Before the profiler. */
	NCCL_SITE_STAGE_ALL, /* a communicator's collectives are about to go into plans */
	NCCL_SITE_STAGE_ONE, /* one is going into a plan */
	NCCL_SITE_BATCH_START,
	NCCL_SITE_BATCH_STOP,

	NCCL_SITE_CAPTURE, /* plans have gone into a CUDA graph */
	NCCL_SITE_KERNEL_START,
	NCCL_SITE_KERNEL_STOP,

	NCCL_SITE_MASK = 0x0f,
	NCCL_SITE_SENDS = 0x80, /* a flag: the site is in the sending half of the proxy */
};

/* Above the mask, an API site has its function and a store the register of its struct. */
#define NCCL_SITE_SHIFT 4
#define NCCL_SITE_REGISTERS 8

/* The numbering of functions in a build that shows only its calls. */
enum nccl_api {
	NCCL_API_BROADCAST,
	NCCL_API_REDUCE,
	NCCL_API_ALL_GATHER,
	NCCL_API_REDUCE_SCATTER,
	NCCL_API_ALL_REDUCE,
	NCCL_API_SEND,
	NCCL_API_RECV,
	NCCL_API_ALL_TO_ALL,
	NCCL_API_SCATTER,
	NCCL_API_GATHER,
	NCCL_APIS
};

/* Any other function has the parameters of the one that its number is, modulo this. */
#define NCCL_API_FORMS 16

enum nccl_record_kind {
	NCCL_RECORD_CALL,
	NCCL_RECORD_COLL,
	NCCL_RECORD_P2P,
	NCCL_RECORD_STAGED_COLL,
	NCCL_RECORD_PLANNED_OP,
	NCCL_RECORD_PLAN,
	NCCL_RECORD_OP_START,
	NCCL_RECORD_OP_STOP,
	NCCL_RECORD_STEP_STATE,
	NCCL_RECORD_STEP_STOP,
	NCCL_RECORD_CONTROL,
	NCCL_RECORD_WORK_COUNTERS,
	NCCL_RECORD_KERNEL_START,
	NCCL_RECORD_KERNEL_STOP,
	NCCL_RECORD_KINDS
};

struct nccl_comm {
	__u64 address; /* 0 if the caller passed no valid communicator */
	__u64 hash;
	__u64 bus_id;
	__s32 rank, nranks, device, node;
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
	__u64 return_address; /* in the program, or 0 */
};

struct nccl_task_record {
	struct record_header header;
	__u64 address; /* for a staged one, that of its plan or else its communicator */
	struct nccl_arguments arguments;
	__u32 called_func; /* differs from arguments.func where a call was split into sends */
	__u32 position;	   /* among those staged at that address */
	__u8 algo, proto, channels;

	/* With NCCL_KERNELS_BY_THREAD. A send and a receive of one pair share their work. */
	__u16 pair;
	__u64 stamped_channels;
};

#define NCCL_UNKNOWN_CHOICE 0xff /* of algorithm or protocol */

/* Before the profiler an op names no task, so a position in the plan stands for its address. */
#define NCCL_NTH_TASK(position) (2 * (__u64)(position) + 2)

/*
 * One for each op of a send or a receive. One for each collective that has proxy ops, or up to
 * 2.21 for each of its channels. And one for each op that waits for the GPU's timestamps.
 */
struct nccl_planned_op_record {
	struct record_header header;
	__u64 task;
	__u64 number;
	__s32 peer;
	__u8 channel, func, pattern, proto;
	__u8 is_kernel;
	__u8 by_sibling; /* another local rank's proxy will carry it */
};

/* With NCCL_KERNELS_BY_THREAD, this comes before a plan that has stamped channels. */
struct nccl_work_counters_record {
	struct record_header header;
	__u64 rings;
	__u64 counters[NCCL_CHANNELS]; /* of the work so far */
};

/* Follows the plan's tasks and planned ops, from the same thread. */
struct nccl_plan_record {
	struct record_header header;
	struct nccl_comm comm;
	struct nccl_proxy_id proxy;
	__u64 proxy_state;		  /* its address, or 0 */
	__u64 launched[NCCL_COLLECTIVES]; /* earlier collectives, by function */
	__u32 items;			  /* the records that came before this one */
	__u8 persistent;		  /* belongs to a CUDA graph */
	__u8 deferred;			  /* uploaded by a CUDA callback, not by the launcher */
	__u8 captured;			  /* it is only going into the graph */
	__u8 last;			  /* of the plans that its calls gave */
	__u8 has_uploads; /* before 2.26: launched[0] counts those of every function */

	/* Before the profiler. */
	__u8 ops_hidden; /* it has some, but a CUDA callback may have freed them already */
	__u8 borrows;	 /* the communicator uses a parent's connections */
	__u32 collectives;
	__u64 address;
};

#define NCCL_UNKNOWN_BYTES (~0ull)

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

/* From a thread of their own, the proxy is the address of the rings, and the number a counter. */
struct nccl_kernel_key {
	struct nccl_proxy_id proxy;
	__u64 number;
	__u32 channel, func;
};

struct nccl_kernel_record {
	struct record_header header;
	struct nccl_kernel_key key;
	__u64 event; /* names it until it stops */
	__u64 gpu_ns;
	__u8 is_stale; /* the GPU has gone round its ring since */
};

struct nccl_control_record {
	struct record_header header;
	__s32 state, appended;
};

#endif
