/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Where one build of NCCL keeps what the probes read. */
#ifndef NCCL_LAYOUT_H
#define NCCL_LAYOUT_H

#include <linux/types.h>

#include "unwinding.h"

#define NCCL_ABSENT 0xffffffffu
#define NCCL_COLLECTIVES 5
#define NCCL_CHANNELS 64
#define NCCL_KERNEL_EVENTS 0x40 /* in a profiler plugin's mask */
#define NCCL_MOST_WRAPPERS 48

/* Every version has a communicator's `node` and `nNodes` just before its `localRank`. */
#define NCCL_NODE_BEFORE_LOCAL_RANK 8

/* The first versions with each of these. 22809 is 2.28.9. */
enum {
	NCCL_SINCE_SHARED_RESOURCES = 21800, /* older ones show only their calls */
	NCCL_SINCE_ORDERED_OPS = 21803,	     /* the proxy gets a plan's ops by collective */
	NCCL_SINCE_PROFILER = 22300,	     /* its hooks, and plans that list their tasks */
	NCCL_SINCE_SINGLE_STEPS = 22400,     /* a step hook takes one step, not a range */
	NCCL_SINCE_SEQUENCE = 22600,	     /* collectives are counted without a plugin */
	NCCL_SINCE_STEP_SIZES = 22700,	     /* transSize is the last step's, not a total */
	NCCL_SINCE_FUSED_BROADCASTS = 22900,
};

/*
 * X(name, struct, member path, bytes that are read, first minor version, last one).
 * No bytes ask for a size. Outside its versions a field is NCCL_ABSENT.
 * After a change here, run scripts/generate-nccl-layouts.
 */
/* clang-format off */
#define NCCL_FIELDS(X) \
	X(info_func,          "ncclInfo", "coll", 4, 18, NOW) \
	X(info_input,         "ncclInfo", "sendbuff", 8, 18, NOW) \
	X(info_output,        "ncclInfo", "recvbuff", 8, 18, NOW) \
	X(info_count,         "ncclInfo", "count", 8, 18, NOW) \
	X(info_dtype,         "ncclInfo", "datatype", 4, 18, NOW) \
	X(info_root,          "ncclInfo", "root", 4, 18, NOW) \
	X(info_comm,          "ncclInfo", "comm", 8, 18, NOW) \
	X(comm_magic,         "ncclComm", "startMagic", 8, 21, NOW) \
	X(comm_end_magic,     "ncclComm", "endMagic", 8, 21, NOW) \
	X(comm_hash,          "ncclComm", "commHash", 8, 18, NOW) \
	X(comm_rank,          "ncclComm", "rank", 4, 18, NOW) \
	X(comm_nranks,        "ncclComm", "nRanks", 4, 18, NOW) \
	X(comm_device,        "ncclComm", "cudaDev", 4, 18, NOW) \
	X(comm_bus_id,        "ncclComm", "busId", 8, 18, NOW) \
	X(comm_launched,      "ncclComm", "seqNumber", 8 * NCCL_COLLECTIVES, 26, NOW) \
	X(comm_shared,        "ncclComm", "sharedRes", 8, 18, NOW) \
	X(comm_proxy,         "ncclComm", "proxyState", 8, 18, NOW) \
	X(comm_local_rank,    "ncclComm", "localRank", 4, 18, NOW) \
	X(comm_top_ranks,     "ncclComm", "topParentRanks", 8, 18, NOW) \
	X(comm_top_locals,    "ncclComm", "topParentLocalRanks", 8, 18, NOW) \
	X(comm_channels,      "ncclComm", "channels", 8, 18, NOW) \
	X(comm_graphs,        "ncclComm", "persistentRefs", 4, 18, 23) \
	X(comm_colls,         "ncclComm", "planner.collTaskQueue.head", 8, 22, 22) \
	X(channel_size,       "ncclChannel", "", 0, 18, NOW) \
	X(channel_peers,      "ncclChannel", "peers", 8, 18, NOW) \
	X(peer_send,          "ncclChannelPeer", "send", 8, 18, NOW) \
	X(connector_size,     "ncclConnector", "", 0, 18, NOW) \
	X(connector_proxy,    "ncclConnector", "proxyConn.tpRank", 4, 18, NOW) \
	X(shared_coll_base,   "ncclSharedResources", "collOpCount", 8, 18, NOW) \
	X(shared_p2p_bases,   "ncclSharedResources", "p2pOpCount", 8, 18, NOW) \
	X(shared_owner,       "ncclSharedResources", "owner", 8, 18, 22) \
	X(proxy_thread,       "ncclProxyState", "progressState.thread", 8, 18, NOW) \
	X(proxy_rank,         "ncclProxyState", "tpRank", 4, 18, NOW) \
	X(plan_comm,          "ncclKernelPlan", "comm", 8, 18, NOW) \
	X(plan_next,          "ncclKernelPlan", "next", 8, 18, NOW) \
	X(plan_persistent,    "ncclKernelPlan", "persistent", 1, 18, NOW) \
	X(plan_deferred,      "ncclKernelPlan", "isHostCbEnq", 1, 24, NOW) \
	X(plan_colls,         "ncclKernelPlan", "collTaskQueue.head", 8, 23, NOW) \
	X(plan_p2ps,          "ncclKernelPlan", "p2pTaskQueue.head", 8, 23, NOW) \
	X(plan_ops,           "ncclKernelPlan", "proxyOpQueue.head", 8, 22, NOW) \
	X(plan_has_ops,       "ncclKernelPlan", "hasProxyOps", 1, 18, 22) \
	X(plan_coll_count,    "ncclKernelPlan", "collOpCount", 4, 18, 22) \
	X(plan_channel_count, "ncclKernelPlan", "channelUbound", 4, 18, 21) \
	X(plan_channel_size,  "ncclKernelPlan", "channels[]", 0, 18, 21) \
	X(coll_next,          "ncclTaskColl", "next", 8, 22, NOW) \
	X(coll_func,          "ncclTaskColl", "func", 4, 22, NOW) \
	X(coll_input,         "ncclTaskColl", "sendbuff", 8, 22, NOW) \
	X(coll_output,        "ncclTaskColl", "recvbuff", 8, 22, NOW) \
	X(coll_count,         "ncclTaskColl", "count", 8, 22, NOW) \
	X(coll_root,          "ncclTaskColl", "root", 4, 22, NOW) \
	X(coll_dtype,         "ncclTaskColl", "datatype", 4, 22, NOW) \
	X(coll_algo,          "ncclTaskColl", "algorithm", 1, 22, NOW) \
	X(coll_proto,         "ncclTaskColl", "protocol", 1, 22, NOW) \
	X(coll_channels,      "ncclTaskColl", "nChannels", 1, 27, NOW) \
	X(p2p_next,           "ncclTaskP2p", "next", 8, 23, NOW) \
	X(p2p_func,           "ncclTaskP2p", "func", 4, 23, NOW) \
	X(p2p_called_func,    "ncclTaskP2p", "collAPI", 4, 28, NOW) \
	X(p2p_buffer,         "ncclTaskP2p", "buff", 8, 23, NOW) \
	X(p2p_count,          "ncclTaskP2p", "count", 8, 23, NOW) \
	X(p2p_dtype,          "ncclTaskP2p", "datatype", 4, 23, NOW) \
	X(p2p_peer,           "ncclTaskP2p", "root", 4, 23, NOW) \
	X(op_next,            "ncclProxyOp", "enqNext", 8, 18, NOW) \
	X(op_number,          "ncclProxyOp", "opCount", 8, 18, NOW) \
	X(op_peer,            "ncclProxyOp", "root", 4, 18, NOW) \
	X(op_channel,         "ncclProxyOp", "channelId", 1, 18, NOW) \
	X(op_pattern,         "ncclProxyOp", "pattern", 1, 18, NOW) \
	X(op_proto,           "ncclProxyOp", "protocol", 1, 18, 19) \
	X(op_func,            "ncclProxyOp", "coll", 1, 23, NOW) \
	X(op_task,            "ncclProxyOp", "task", 8, 23, NOW) \
	X(args_subs,          "ncclProxyArgs", "subs", 8, 18, NOW) \
	X(args_sub_count,     "ncclProxyArgs", "nsubs", 4, 18, 22) \
	X(args_state,         "ncclProxyArgs", "state", 4, 18, 22) \
	X(args_number,        "ncclProxyArgs", "opCount", 8, 18, NOW) \
	X(args_slice_steps,   "ncclProxyArgs", "sliceSteps", 4, 18, NOW) \
	X(args_chunk_size,    "ncclProxyArgs", "chunkSize", 4, 18, NOW) \
	X(args_func,          "ncclProxyArgs", "coll", 1, 23, NOW) \
	X(args_waiter,        "ncclProxyArgs", "nextPeer", 8, 18, NOW) \
	X(sub_size,           "ncclProxySubArgs", "", 0, 18, NOW) \
	X(sub_connection,     "ncclProxySubArgs", "connection", 8, 18, NOW) \
	X(sub_channel,        "ncclProxySubArgs", "channelId", 4, 18, NOW) \
	X(sub_steps,          "ncclProxySubArgs", "nsteps", 4, 18, NOW) \
	X(sub_peer,           "ncclProxySubArgs", "peer", 4, 18, NOW) \
	X(sub_done,           "ncclProxySubArgs", "done", 4, 18, NOW) \
	X(sub_bytes,          "ncclProxySubArgs", "transSize", 8, 23, NOW) \
	X(connection_owner,   "ncclProxyConnection", "tpLocalRank", 4, 18, NOW) \
	X(connection_net,     "ncclProxyConnection", "transportResources", 8, 18, 22) \
	X(net_send_peer,      "sendNetResources", "tpRemoteRank", 4, 19, 22) \
	X(net_recv_peer,      "recvNetResources", "tpRemoteRank", 4, 19, 22) \
	NCCL_STATE_FIELDS(X) \
	NCCL_KERNEL_FIELDS(X)

/* Only for reading a process's state. A build that lacks one of these is still traced. */
#define NCCL_STATE_FIELDS(X) \
	X(comm_init_result,   "ncclComm", "initState", 4, 18, NOW) \
	X(comm_result,        "ncclComm", "asyncResult", 4, 18, NOW) \
	X(comm_abort_flag,    "ncclComm", "abortFlag", 8, 18, NOW) \
	X(comm_finalizing,    "ncclComm", "finalizeCalled", 1, 18, NOW) \
	X(comm_local_ranks,   "ncclComm", "localRanks", 4, 18, NOW) \
	X(comm_activity,      "ncclComm", "opCount", 8, 18, NOW) \
	X(comm_uploaded,      "ncclComm", "collOpCount", 8, 24, 25) \
	X(comm_captures,      "ncclComm", "persistentRefs", 4, 18, 25) \
	X(comm_own_captures,  "ncclComm", "localPersistentRefs", 4, 26, NOW) \
	X(comm_shares,        "ncclComm", "config.splitShare", 4, 18, 25) \
	X(comm_name,          "ncclComm", "config.commName", 8, 27, NOW) \
	X(shared_users,       "ncclSharedResources", "refCount", 4, 18, NOW) \
	X(shared_maker,       "ncclSharedResources", "owner", 8, 18, NOW) \
	X(proxy_active,       "ncclProxyState", "progressState.active", 8, 18, NOW) \
	X(proxy_spare,        "ncclProxyState", "progressState.pool", 8, 18, NOW) \
	X(proxy_result,       "ncclProxyState", "asyncResult", 4, 20, NOW) \
	X(batch_next,         "ncclProxyArgs", "next", 8, 18, NOW) \
	X(batch_count,        "ncclProxyArgs", "nsubs", 4, 18, NOW) \
	X(batch_state,        "ncclProxyArgs", "state", 4, 18, NOW) \
	X(batch_func,         "ncclProxyArgs", "coll", 1, 20, NOW) \
	X(batch_pattern,      "ncclProxyArgs", "pattern", 1, 18, 19) \
	X(batch_dtype,        "ncclProxyArgs", "dtype", 1, 18, NOW) \
	X(batch_proto,        "ncclProxyArgs", "protocol", 1, 18, NOW) \
	X(sub_rank,           "ncclProxySubArgs", "rank", 4, 23, NOW) \
	X(sub_base,           "ncclProxySubArgs", "base", 8, 18, NOW) \
	X(sub_posted,         "ncclProxySubArgs", "posted", 4, 18, NOW) \
	X(sub_received,       "ncclProxySubArgs", "received", 4, 18, NOW) \
	X(sub_transmitted,    "ncclProxySubArgs", "transmitted", 4, 18, NOW) \
	X(link_sends,         "ncclProxyConnection", "send", 4, 18, NOW) \
	X(link_transport,     "ncclProxyConnection", "transport", 4, 18, NOW) \
	X(link_net,           "ncclProxyConnection", "transportResources", 8, 18, NOW) \
	X(sender_rank,        "sendNetResources", "tpRank", 4, 19, NOW) \
	X(sender_peer,        "sendNetResources", "tpRemoteRank", 4, 19, NOW) \
	X(sender_fifo,        "sendNetResources", "recvMem", 8, 19, NOW) \
	X(sender_buffers,     "sendNetResources", "buffers", 8, 19, NOW) \
	X(sender_buffer_sizes,"sendNetResources", "buffSizes", 4, 19, NOW) \
	X(receiver_peer,      "recvNetResources", "tpRemoteRank", 4, 19, NOW) \
	X(fifo_tail,          "ncclRecvMem", "tail", 8, 18, NOW) \
	X(fifo_sizes,         "ncclRecvMem", "connFifo[].size", 4, 20, NOW) \
	X(fifo_slot_size,     "ncclRecvMem", "connFifo[]", 0, 20, NOW)

/* Only for the GPU's timestamps, and just as optional. */
#define NCCL_KERNEL_FIELDS(X) \
	X(coll_events,        "ncclTaskColl", "eActivationMask", 4, 27, NOW) \
	X(p2p_events,         "ncclTaskP2p", "eActivationMask", 4, 27, NOW) \
	X(sub_starts,         "ncclProxySubArgs", "sendbuff", 8, 27, 30) \
	X(sub_ends,           "ncclProxySubArgs", "recvbuff", 8, 27, 30) \
	X(coll_first_channel, "ncclTaskColl", "channelLo", 1, 31, NOW) \
	X(coll_last_channel,  "ncclTaskColl", "channelHi", 1, 31, NOW) \
	X(p2p_channel_mask,   "ncclTaskP2p", "channelMask", 8, 31, NOW) \
	X(p2p_pair,           "ncclTaskP2p", "p2pPairId", 2, 31, NOW) \
	X(plan_symmetric,     "ncclKernelPlan", "isSymColl", 1, 31, NOW) \
	X(comm_starts,        "ncclComm", "profiler.workStarted", 8, 31, NOW) \
	X(comm_work_counters, "ncclComm", "profiler.workCounter", 8 * NCCL_CHANNELS, 31, NOW) \
	X(work_channel,       "ncclProfilerWorkOp", "channelId", 4, 31, NOW) \
	X(work_counter,       "ncclProfilerWorkOp", "workCounter", 8, 31, NOW) \
	X(work_has_started,   "ncclProfilerWorkOp", "started", 1, 31, NOW) \
	X(work_has_ended,     "ncclProfilerWorkOp", "completed", 1, 31, NOW) \
	X(work_starts,        "ncclProfilerWorkOp", "workStarted", 8, 31, NOW) \
	X(work_ends,          "ncclProfilerWorkOp", "workCompleted", 8, 31, NOW)

/* Where some of those were in older versions. */
#define NCCL_OLDER_FIELDS(X) \
	X(comm_colls,         "ncclComm", "tasks.collQueue.head", 8, 18, 19) \
	X(plan_ops,           "ncclKernelPlan", "channels[].proxyOpQueue.head", 8, 18, 21) \
	X(coll_next,          "ncclTaskColl", "next", 8, 18, 19) \
	X(coll_func,          "ncclTaskColl", "func", 4, 18, 19) \
	X(coll_input,         "ncclTaskColl", "sendbuff", 8, 18, 19) \
	X(coll_output,        "ncclTaskColl", "recvbuff", 8, 18, 19) \
	X(coll_count,         "ncclTaskColl", "count", 8, 18, 19) \
	X(coll_root,          "ncclTaskColl", "root", 4, 18, 19) \
	X(coll_dtype,         "ncclTaskColl", "datatype", 4, 18, 19) \
	X(coll_next,          "ncclInfo", "next", 8, 20, 21) \
	X(coll_func,          "ncclInfo", "coll", 4, 20, 21) \
	X(coll_input,         "ncclInfo", "sendbuff", 8, 20, 21) \
	X(coll_output,        "ncclInfo", "recvbuff", 8, 20, 21) \
	X(coll_count,         "ncclInfo", "count", 8, 20, 21) \
	X(coll_root,          "ncclInfo", "root", 4, 20, 21) \
	X(coll_dtype,         "ncclInfo", "datatype", 4, 20, 21) \
	X(coll_algo,          "ncclInfo", "algorithm", 1, 20, 21) \
	X(coll_proto,         "ncclInfo", "protocol", 1, 20, 21) \
	X(coll_channels,      "ncclTaskColl", "nMaxChannels", 1, 22, 26) \
	X(p2p_called_func,    "ncclTaskP2p", "func", 4, 23, 27) \
	X(net_send_peer,      "sendResources", "tpRemoteRank", 4, 18, 18) \
	X(net_recv_peer,      "recvResources", "tpRemoteRank", 4, 18, 18) \
	X(sender_rank,        "sendResources", "tpRank", 4, 18, 18) \
	X(sender_peer,        "sendResources", "tpRemoteRank", 4, 18, 18) \
	X(sender_fifo,        "sendResources", "recvMem", 8, 18, 18) \
	X(sender_buffers,     "sendResources", "buffers", 8, 18, 18) \
	X(sender_buffer_sizes,"sendResources", "buffSizes", 4, 18, 18) \
	X(receiver_peer,      "recvResources", "tpRemoteRank", 4, 18, 18) \
	X(fifo_sizes,         "ncclRecvMem", "sizesFifo", 4, 18, 19) \
	X(fifo_slot_size,     "ncclRecvMem", "sizesFifo[]", 0, 18, 19)
/* clang-format on */

/* Whether a layout has been compared with a live communicator. The probes move it on. */
enum nccl_trust { NCCL_TRUSTED, NCCL_UNCHECKED, NCCL_MISMATCHED };

/* Who reports the GPU's timestamps: the proxy from 2.27, and a thread of their own from 2.31. */
enum nccl_kernel_hooks { NCCL_NO_KERNELS, NCCL_KERNELS_BY_PROXY, NCCL_KERNELS_BY_THREAD };

struct nccl_layout {
#define X(name, ...) __u32 name;
	NCCL_FIELDS(X)
#undef X
	__u32 version;
	__u32 trust;
	/* Bits by ncclPattern_t: the plan's proxy ops that no probe will see run. */
	__u32 unseen_patterns;
	__u32 send_pattern;
	__u32 kernel_hooks, kernel_pattern;
	struct unwind_rule wrappers[NCCL_MOST_WRAPPERS]; /* the unused ones are zero */
	/* From the plan's probe site to the variable ncclCudaLaunchBlocking. */
	__s64 launch_blocking;
};

#endif
