/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Where one build of NCCL keeps what the probes read. */
#ifndef NCCL_LAYOUT_H
#define NCCL_LAYOUT_H

#include <linux/types.h>

#define NCCL_ABSENT 0xffffffffu
#define NCCL_COLLECTIVES 5

/*
 * X(name, struct, member path, bytes that are read, required).
 * An empty path asks for the size of the struct.
 */
/* clang-format off */
#define NCCL_FIELDS(X) \
	X(info_func,          "ncclInfo", "coll", 4, true) \
	X(info_input,         "ncclInfo", "sendbuff", 8, true) \
	X(info_output,        "ncclInfo", "recvbuff", 8, true) \
	X(info_count,         "ncclInfo", "count", 8, true) \
	X(info_dtype,         "ncclInfo", "datatype", 4, true) \
	X(info_root,          "ncclInfo", "root", 4, true) \
	X(info_comm,          "ncclInfo", "comm", 8, true) \
	X(comm_magic,         "ncclComm", "startMagic", 8, true) \
	X(comm_hash,          "ncclComm", "commHash", 8, true) \
	X(comm_rank,          "ncclComm", "rank", 4, true) \
	X(comm_nranks,        "ncclComm", "nRanks", 4, true) \
	X(comm_device,        "ncclComm", "cudaDev", 4, true) \
	X(comm_bus_id,        "ncclComm", "busId", 8, true) \
	X(comm_launched,      "ncclComm", "seqNumber", 8 * NCCL_COLLECTIVES, true) \
	X(comm_shared,        "ncclComm", "sharedRes", 8, true) \
	X(comm_proxy,         "ncclComm", "proxyState", 8, true) \
	X(comm_local_rank,    "ncclComm", "localRank", 4, true) \
	X(comm_top_ranks,     "ncclComm", "topParentRanks", 8, true) \
	X(comm_top_locals,    "ncclComm", "topParentLocalRanks", 8, true) \
	X(comm_channels,      "ncclComm", "channels", 8, true) \
	X(channel_size,       "ncclChannel", "", 0, true) \
	X(channel_peers,      "ncclChannel", "peers", 8, true) \
	X(peer_send,          "ncclChannelPeer", "send", 8, true) \
	X(connector_size,     "ncclConnector", "", 0, true) \
	X(connector_proxy,    "ncclConnector", "proxyConn.tpRank", 4, true) \
	X(shared_coll_base,   "ncclSharedResources", "collOpCount", 8, true) \
	X(shared_p2p_bases,   "ncclSharedResources", "p2pOpCount", 8, true) \
	X(proxy_thread,       "ncclProxyState", "progressState.thread", 8, true) \
	X(plan_comm,          "ncclKernelPlan", "comm", 8, true) \
	X(plan_next,          "ncclKernelPlan", "next", 8, true) \
	X(plan_persistent,    "ncclKernelPlan", "persistent", 1, true) \
	X(plan_deferred,      "ncclKernelPlan", "isHostCbEnq", 1, true) \
	X(plan_colls,         "ncclKernelPlan", "collTaskQueue.head", 8, true) \
	X(plan_p2ps,          "ncclKernelPlan", "p2pTaskQueue.head", 8, true) \
	X(plan_ops,           "ncclKernelPlan", "proxyOpQueue.head", 8, true) \
	X(coll_next,          "ncclTaskColl", "next", 8, true) \
	X(coll_func,          "ncclTaskColl", "func", 4, true) \
	X(coll_input,         "ncclTaskColl", "sendbuff", 8, true) \
	X(coll_output,        "ncclTaskColl", "recvbuff", 8, true) \
	X(coll_count,         "ncclTaskColl", "count", 8, true) \
	X(coll_root,          "ncclTaskColl", "root", 4, true) \
	X(coll_dtype,         "ncclTaskColl", "datatype", 4, true) \
	X(coll_algo,          "ncclTaskColl", "algorithm", 1, true) \
	X(coll_proto,         "ncclTaskColl", "protocol", 1, true) \
	X(coll_channels,      "ncclTaskColl", "nChannels", 1, false) \
	X(coll_max_channels,  "ncclTaskColl", "nMaxChannels", 1, false) \
	X(p2p_next,           "ncclTaskP2p", "next", 8, true) \
	X(p2p_func,           "ncclTaskP2p", "func", 4, true) \
	X(p2p_called_func,    "ncclTaskP2p", "collAPI", 4, false) \
	X(p2p_buffer,         "ncclTaskP2p", "buff", 8, true) \
	X(p2p_count,          "ncclTaskP2p", "count", 8, true) \
	X(p2p_dtype,          "ncclTaskP2p", "datatype", 4, true) \
	X(p2p_peer,           "ncclTaskP2p", "root", 4, true) \
	X(op_next,            "ncclProxyOp", "enqNext", 8, true) \
	X(op_number,          "ncclProxyOp", "opCount", 8, true) \
	X(op_peer,            "ncclProxyOp", "root", 4, true) \
	X(op_channel,         "ncclProxyOp", "channelId", 1, true) \
	X(op_pattern,         "ncclProxyOp", "pattern", 1, true) \
	X(op_func,            "ncclProxyOp", "coll", 1, true) \
	X(op_task,            "ncclProxyOp", "task", 8, true) \
	X(args_subs,          "ncclProxyArgs", "subs", 8, true) \
	X(args_number,        "ncclProxyArgs", "opCount", 8, true) \
	X(args_slice_steps,   "ncclProxyArgs", "sliceSteps", 4, true) \
	X(args_chunk_size,    "ncclProxyArgs", "chunkSize", 4, true) \
	X(args_func,          "ncclProxyArgs", "coll", 1, true) \
	X(args_waiter,        "ncclProxyArgs", "nextPeer", 8, true) \
	X(sub_size,           "ncclProxySubArgs", "", 0, true) \
	X(sub_connection,     "ncclProxySubArgs", "connection", 8, true) \
	X(sub_channel,        "ncclProxySubArgs", "channelId", 4, true) \
	X(sub_steps,          "ncclProxySubArgs", "nsteps", 4, true) \
	X(sub_peer,           "ncclProxySubArgs", "peer", 4, true) \
	X(sub_done,           "ncclProxySubArgs", "done", 4, true) \
	X(sub_bytes,          "ncclProxySubArgs", "transSize", 8, true) \
	X(connection_owner,   "ncclProxyConnection", "tpLocalRank", 4, true)
/* clang-format on */

struct nccl_layout {
#define X(name, type, path, bytes, required) __u32 name;
	NCCL_FIELDS(X)
#undef X
	/* Bits by ncclPattern_t: the plan's proxy ops that no probe will see run. */
	__u32 unseen_patterns;
	__u32 send_pattern;
};

#endif
