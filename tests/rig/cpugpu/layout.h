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

#define FROM(major, minor) (nccl_version >= (major) * 10000 + (minor) * 100)
#define BEFORE(major, minor) (!FROM(major, minor))

/* X(name, struct names, member path or "" for the whole struct, required) */
#define LAYOUT_FIELDS(X) \
	X(args,               "ncclDevKernelArgs", "", FROM(2, 22)) \
	X(args_comm,          "ncclDevKernelArgs", "comm", FROM(2, 22)) \
	X(args_channel_mask,  "ncclDevKernelArgs", "channelMask", FROM(2, 22)) \
	X(args_storage,       "ncclDevKernelArgs", "workStorageType", FROM(2, 22)) \
	X(args_work_mask,     "ncclDevKernelArgs", "workMask", FROM(2, 22)) \
	X(args_work_buf,      "ncclDevKernelArgs", "workBuf", FROM(2, 22)) \
	X(batch,              "ncclDevWorkBatch", "", FROM(2, 22)) \
	X(batch_next_jump,    "ncclDevWorkBatch", "nextJump", FROM(2, 22)) \
	X(batch_next_extends, "ncclDevWorkBatch", "nextExtends", FROM(2, 22)) \
	X(batch_work_type,    "ncclDevWorkBatch", "workType", FROM(2, 22)) \
	X(batch_func_id,      "ncclDevWorkBatch", "funcId", FROM(2, 22)) \
	X(batch_offset_base,  "ncclDevWorkBatch", "offsetBase", FROM(2, 22)) \
	X(batch_offset_bits,  "ncclDevWorkBatch", "offsetBitset", FROM(2, 22)) \
	X(coll,               "ncclDevWorkColl", "", FROM(2, 22)) \
	X(coll_channel_lo,    "ncclDevWorkColl", "channelLo", FROM(2, 22)) \
	X(coll_channel_hi,    "ncclDevWorkColl", "channelHi", FROM(2, 22)) \
	X(coll_root,          "ncclDevWorkColl", "root", FROM(2, 22)) \
	X(coll_input,         "ncclDevWorkColl", "sendbuff", FROM(2, 22)) \
	X(coll_output,        "ncclDevWorkColl", "recvbuff", FROM(2, 22)) \
	X(coll_count_lo,      "ncclDevWorkColl", "cbd.countLo", FROM(2, 22)) \
	X(coll_count_mid,     "ncclDevWorkColl", "cbd.countMid", FROM(2, 22)) \
	X(coll_count_hi,      "ncclDevWorkColl", "cbd.countHi", FROM(2, 22)) \
	X(coll_grains_lo,     "ncclDevWorkColl", "cbd.chunkGrainsLo", FROM(2, 22)) \
	X(coll_grains_mid,    "ncclDevWorkColl", "cbd.chunkGrainsMid", FROM(2, 22)) \
	X(coll_grains_hi,     "ncclDevWorkColl", "cbd.chunkGrainsHi", FROM(2, 22)) \
	X(coll_profiled,      "ncclDevWorkColl", "profilerEnabled", false) \
	X(p2p,                "ncclDevWorkP2p", "", FROM(2, 22)) \
	X(p2p_channels,       "ncclDevWorkP2p", "nP2pChannels", FROM(2, 22)) \
	X(p2p_channel_base,   "ncclDevWorkP2p", "channelBase", FROM(2, 22)) \
	X(p2p_send_addr,      "ncclDevWorkP2p", "sendAddr", FROM(2, 22)) \
	X(p2p_send_bytes,     "ncclDevWorkP2p", "sendBytes", FROM(2, 22)) \
	X(p2p_send_rank,      "ncclDevWorkP2p", "sendRank", FROM(2, 22)) \
	X(p2p_send_parts,     "ncclDevWorkP2p", "nSendChannels", FROM(2, 22)) \
	X(p2p_send_chunk,     "ncclDevWorkP2p", "sendChunkSize_u32fp8", FROM(2, 22)) \
	X(p2p_send_ll,        "ncclDevWorkP2p", "sendProtoLL", FROM(2, 22)) \
	X(p2p_recv_addr,      "ncclDevWorkP2p", "recvAddr", FROM(2, 22)) \
	X(p2p_recv_bytes,     "ncclDevWorkP2p", "recvBytes", FROM(2, 22)) \
	X(p2p_recv_rank,      "ncclDevWorkP2p", "recvRank", FROM(2, 22)) \
	X(p2p_recv_parts,     "ncclDevWorkP2p", "nRecvChannels", FROM(2, 22)) \
	X(p2p_recv_chunk,     "ncclDevWorkP2p", "recvChunkSize_u32fp8", FROM(2, 22)) \
	X(p2p_recv_ll,        "ncclDevWorkP2p", "recvProtoLL", FROM(2, 22)) \
	X(p2p_profiled,       "ncclDevWorkP2p", "profilerEnabled", false) \
	X(work,               "ncclWork", "", BEFORE(2, 22)) \
	X(work_next,          "ncclWork", "header.workNext", BEFORE(2, 22)) \
	X(work_acks,          "ncclWork", "header.doneAcks", BEFORE(2, 22)) \
	X(work_func_id,       "ncclWork", "header.funcIndex", BEFORE(2, 22)) \
	X(work_is_last,       "ncclWork", "header.isLast", BEFORE(2, 22)) \
	X(work_in_fifo,       "ncclWork", "header.inFifo", BEFORE(2, 22)) \
	X(work_type,          "ncclWork", "header.type", BEFORE(2, 22)) \
	X(work_elements,      "ncclWork", "elems", BEFORE(2, 22)) \
	X(work_transfers,     "ncclWork", "p2pElems", BEFORE(2, 22)) \
	X(element,            "ncclWorkElem", "", BEFORE(2, 22)) \
	X(element_used,       "ncclWorkElem", "isUsed", BEFORE(2, 22)) \
	X(element_warps,      "ncclWorkElem", "nWarps", BEFORE(2, 22)) \
	X(element_root,       "ncclWorkElem", "root", BEFORE(2, 22)) \
	X(element_input,      "ncclWorkElem", "sendbuff", BEFORE(2, 22)) \
	X(element_output,     "ncclWorkElem", "recvbuff", BEFORE(2, 22)) \
	X(element_count,      "ncclWorkElem", "count", BEFORE(2, 22)) \
	X(element_lane,       "ncclWorkElem", "bid", BEFORE(2, 20)) \
	X(element_lanes,      "ncclWorkElem", "nChannels", BEFORE(2, 20)) \
	X(element_host_chunk, "ncclWorkElem", "lastChunkSize", BEFORE(2, 20)) \
	X(element_offset,     "ncclWorkElem", "workOffset", FROM(2, 20) && BEFORE(2, 22)) \
	X(element_length,     "ncclWorkElem", "workCount", FROM(2, 20) && BEFORE(2, 22)) \
	X(element_chunk,      "ncclWorkElem", "chunkCount", FROM(2, 20) && BEFORE(2, 22)) \
	X(element_last_chunk, "ncclWorkElem", "lastChunkCount", FROM(2, 20) && BEFORE(2, 22)) \
	X(transfer,           "ncclWorkElemP2p", "", BEFORE(2, 22)) \
	X(transfer_used,      "ncclWorkElemP2p", "p2pType", BEFORE(2, 22)) \
	X(transfer_peer,      "ncclWorkElemP2p", "peer", BEFORE(2, 22)) \
	X(transfer_protocol,  "ncclWorkElemP2p", "proto", BEFORE(2, 22)) \
	X(transfer_buffer_high, "ncclWorkElemP2p", "buffHi32", BEFORE(2, 22)) \
	X(transfer_buffer_low, "ncclWorkElemP2p", "buffLo32", BEFORE(2, 22)) \
	X(transfer_bytes_high, "ncclWorkElemP2p", "countHi32", BEFORE(2, 22)) \
	X(transfer_bytes_low, "ncclWorkElemP2p", "countLo32", BEFORE(2, 22)) \
	X(transfer_chunk,     "ncclWorkElemP2p", "chunkSize", BEFORE(2, 22)) \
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
	X(channel_work_done,  "ncclDevChannel", "workFifoDone", BEFORE(2, 22)) \
	X(peer_send,          "ncclDevChannelPeer", "send", true) \
	X(peer_recv,          "ncclDevChannelPeer", "recv", true) \
	X(conn,               "ncclConnInfo", "", true) \
	X(conn_buffs,         "ncclConnInfo", "buffs", true) \
	X(conn_head,          "ncclConnInfo", "head", true) \
	X(conn_tail,          "ncclConnInfo", "tail", true) \
	X(conn_step_size,     "ncclConnInfo", "stepSize", FROM(2, 21)) \
	X(conn_slots,         "ncclConnInfo", "connFifo", FROM(2, 20)) \
	X(conn_sizes,         "ncclConnInfo", "sizesFifo", BEFORE(2, 20)) \
	X(conn_offsets,       "ncclConnInfo", "offsFifo", BEFORE(2, 20)) \
	X(conn_step,          "ncclConnInfo", "step", true) \
	X(slot,               "ncclConnFifo", "", FROM(2, 20)) \
	X(slot_mode,          "ncclConnFifo", "mode", FROM(2, 20)) \
	X(slot_offset,        "ncclConnFifo", "offset", FROM(2, 20)) \
	X(slot_size,          "ncclConnFifo", "size", FROM(2, 20)) \
	X(prop,               "cudaDeviceProp", "", FROM(2, 22)) \
	X(prop_name,          "cudaDeviceProp", "name", FROM(2, 22)) \
	X(prop_uuid,          "cudaDeviceProp", "uuid", FROM(2, 22)) \
	X(prop_memory,        "cudaDeviceProp", "totalGlobalMem", FROM(2, 22)) \
	X(prop_major,         "cudaDeviceProp", "major", FROM(2, 22)) \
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

extern int nccl_version;

/* Fills in `layout` and `nccl_version`, or exits if this library's cannot be known. */
void layout_load(Elf *libnccl, int version);
uint64_t field_read(const void *object, struct field field);

#define HAS(name) (layout.name.bits != 0)
#define SIZE(name) (layout.name.bits / 8)
#define AT(object, name) ((void *)((char *)(object) + layout.name.bit / 8))
#define GET(object, name) field_read(object, layout.name)
#define PTR(object, name) ((void *)GET(object, name))
#define NTH(array, name, n) ((void *)((char *)(array) + (n)*SIZE(name)))

#endif
