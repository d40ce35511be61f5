/* The layouts of the structs that NCCL shares with the GPU, chosen at run time so that one build
 * serves every version. */
#ifndef CPUGPU_LAYOUT_H
#define CPUGPU_LAYOUT_H

#include <libelf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// clang-format off
#define KERNEL_COMM "ncclKernelComm|ncclDevComm" /* renamed in 2.28 */

/* X(name, struct names, member path or "" for the whole struct, required) */
#define LAYOUT_FIELDS(X) \
	X(args,               "ncclDevKernelArgs", "", true) \
	X(args_comm,          "ncclDevKernelArgs", "comm", true) \
	X(args_channel_mask,  "ncclDevKernelArgs", "channelMask", true) \
	X(args_storage,       "ncclDevKernelArgs", "workStorageType", true) \
	X(args_work_mask,     "ncclDevKernelArgs", "workMask", true) \
	X(args_work_buf,      "ncclDevKernelArgs", "workBuf", true) \
	X(batch,              "ncclDevWorkBatch", "", true) \
	X(batch_next_jump,    "ncclDevWorkBatch", "nextJump", true) \
	X(batch_next_extends, "ncclDevWorkBatch", "nextExtends", true) \
	X(batch_work_type,    "ncclDevWorkBatch", "workType", true) \
	X(batch_func_id,      "ncclDevWorkBatch", "funcId", true) \
	X(batch_offset_base,  "ncclDevWorkBatch", "offsetBase", true) \
	X(batch_offset_bits,  "ncclDevWorkBatch", "offsetBitset", true) \
	X(coll,               "ncclDevWorkColl", "", true) \
	X(coll_channel_lo,    "ncclDevWorkColl", "channelLo", true) \
	X(coll_channel_hi,    "ncclDevWorkColl", "channelHi", true) \
	X(coll_root,          "ncclDevWorkColl", "root", true) \
	X(coll_input,         "ncclDevWorkColl", "sendbuff", true) \
	X(coll_output,        "ncclDevWorkColl", "recvbuff", true) \
	X(coll_count_lo,      "ncclDevWorkColl", "cbd.countLo", true) \
	X(coll_count_mid,     "ncclDevWorkColl", "cbd.countMid", true) \
	X(coll_count_hi,      "ncclDevWorkColl", "cbd.countHi", true) \
	X(coll_grains_lo,     "ncclDevWorkColl", "cbd.chunkGrainsLo", true) \
	X(coll_grains_mid,    "ncclDevWorkColl", "cbd.chunkGrainsMid", true) \
	X(coll_grains_hi,     "ncclDevWorkColl", "cbd.chunkGrainsHi", true) \
	X(coll_profiled,      "ncclDevWorkColl", "profilerEnabled", false) \
	X(p2p,                "ncclDevWorkP2p", "", true) \
	X(p2p_channels,       "ncclDevWorkP2p", "nP2pChannels", true) \
	X(p2p_channel_base,   "ncclDevWorkP2p", "channelBase", true) \
	X(p2p_send_addr,      "ncclDevWorkP2p", "sendAddr", true) \
	X(p2p_send_bytes,     "ncclDevWorkP2p", "sendBytes", true) \
	X(p2p_send_rank,      "ncclDevWorkP2p", "sendRank", true) \
	X(p2p_send_parts,     "ncclDevWorkP2p", "nSendChannels", true) \
	X(p2p_send_chunk,     "ncclDevWorkP2p", "sendChunkSize_u32fp8", true) \
	X(p2p_send_ll,        "ncclDevWorkP2p", "sendProtoLL", true) \
	X(p2p_recv_addr,      "ncclDevWorkP2p", "recvAddr", true) \
	X(p2p_recv_bytes,     "ncclDevWorkP2p", "recvBytes", true) \
	X(p2p_recv_rank,      "ncclDevWorkP2p", "recvRank", true) \
	X(p2p_recv_parts,     "ncclDevWorkP2p", "nRecvChannels", true) \
	X(p2p_recv_chunk,     "ncclDevWorkP2p", "recvChunkSize_u32fp8", true) \
	X(p2p_recv_ll,        "ncclDevWorkP2p", "recvProtoLL", true) \
	X(p2p_profiled,       "ncclDevWorkP2p", "profilerEnabled", false) \
	X(comm_rank,          KERNEL_COMM, "rank", true) \
	X(comm_nranks,        KERNEL_COMM, "nRanks", true) \
	X(comm_buff_sizes,    KERNEL_COMM, "buffSizes", true) \
	X(comm_abort_flag,    KERNEL_COMM, "abortFlag", true) \
	X(comm_channels,      KERNEL_COMM, "channels", true) \
	X(comm_consumed,      KERNEL_COMM, "workConsumed", false) \
	X(comm_started,       KERNEL_COMM, "workStarted", false) \
	X(comm_completed,     KERNEL_COMM, "workCompleted", false) \
	X(stamps,             "ncclDevProfiler", "", false) \
	X(channel,            "ncclDevChannel", "", true) \
	X(channel_peers,      "ncclDevChannel", "peers", true) \
	X(channel_ring_ranks, "ncclDevChannel", "ring.userRanks", true) \
	X(channel_ring_index, "ncclDevChannel", "ring.index", true) \
	X(channel_tree_up,    "ncclDevChannel", "tree.up", true) \
	X(channel_tree_down,  "ncclDevChannel", "tree.down", true) \
	X(channel_counter,    "ncclDevChannel", "workCounter", false) \
	X(peer_send,          "ncclDevChannelPeer", "send", true) \
	X(peer_recv,          "ncclDevChannelPeer", "recv", true) \
	X(conn,               "ncclConnInfo", "", true) \
	X(conn_buffs,         "ncclConnInfo", "buffs", true) \
	X(conn_head,          "ncclConnInfo", "head", true) \
	X(conn_tail,          "ncclConnInfo", "tail", true) \
	X(conn_step_size,     "ncclConnInfo", "stepSize", true) \
	X(conn_slots,         "ncclConnInfo", "connFifo", true) \
	X(conn_step,          "ncclConnInfo", "step", true) \
	X(slot,               "ncclConnFifo", "", true) \
	X(slot_mode,          "ncclConnFifo", "mode", true) \
	X(slot_offset,        "ncclConnFifo", "offset", true) \
	X(slot_size,          "ncclConnFifo", "size", true) \
	X(prop,               "cudaDeviceProp", "", true) \
	X(prop_name,          "cudaDeviceProp", "name", true) \
	X(prop_uuid,          "cudaDeviceProp", "uuid", true) \
	X(prop_memory,        "cudaDeviceProp", "totalGlobalMem", true) \
	X(prop_major,         "cudaDeviceProp", "major", true) \
	X(prop_cuda12,        "cudaDeviceProp", "memoryPoolsSupported", false) \
	X(func_attributes,    "cudaFuncAttributes", "", true)
// clang-format on

struct field {
	size_t bit;  /* position in the struct */
	size_t bits; /* width; 0 if this version lacks the field */
};

extern struct layout {
#define X(name, type, path, required) struct field name;
	LAYOUT_FIELDS(X)
#undef X
} layout;

/* Fills in `layout`, or exits if this library's cannot be known. */
void layout_load(Elf *libnccl, int nccl_version);
uint64_t field_read(const void *object, struct field field);

#define HAS(name) (layout.name.bits != 0)
#define SIZE(name) (layout.name.bits / 8)
#define AT(object, name) ((void *)((char *)(object) + layout.name.bit / 8))
#define GET(object, name) field_read(object, layout.name)
#define PTR(object, name) ((void *)GET(object, name))
#define NTH(array, name, n) ((void *)((char *)(array) + (n)*SIZE(name)))

#endif
