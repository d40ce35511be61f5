/*
 * What DWARF would say of NVIDIA's 2.32.6 and 2.32.7 wheels, which have none. The numbers come
 * from comparing their disassembly with that of 2.32.3, which has DWARF. A patch release can move
 * any member, so check every one before adding a build. These functions show them:
 *
 * ncclInfo             ncclAllReduce, ArgsCheck
 * ncclComm             CommCheck, commAlloc, SaveProxy, ncclProfilerStartTaskEvents
 * ncclChannel          initChannel, SaveProxy (also ncclChannelPeer and ncclConnector)
 * ncclSharedResources  uploadProxyOps
 * ncclProxyConnector   ncclProxyConnect
 * ncclProxyState       ncclProxyProgressDestroy
 * ncclKernelPlan       ncclLaunchPrepare, ncclProfilerStartTaskEvents, uploadProxyOps
 * ncclTaskColl         ncclProfilerStartTaskEvents, scheduleCollTasksToPlan
 * ncclTaskP2p          ncclProfilerStartTaskEvents, p2pTaskAppend
 * ncclProxyOp          uploadProxyOps, ncclProxySaveOp, ncclProxyOpToArgs
 * ncclProxyArgs        ncclProxyOpToArgs, ncclProxyGetPostedOps
 * ncclProxySubArgs     ncclProxyOpToArgs, sendProxyProgress
 * ncclProxyConnection  proxyProgressAsync
 * functions and types  ncclFuncToString, ncclDatatypeToString
 * states               the callers of ncclProfilerRecordProxy{Step,Ctrl}EventState
 * patterns             ncclProxySaveOp
 */
#include "libs/nccl/known_builds.h"

#include <string.h>

static const struct known_build {
	const char *id;
	uint32_t comm_shift; /* 2.32.7 adds 8 bytes to ncclComm, somewhere after its channels */
} known_builds[] = {
	{ "c8c3a7111f4b93c0778494382ca8866b7702aff0", 0 }, /* 2.32.6, CUDA 12 */
	{ "f10a4480068882e7942e8f1e9fa814537096c521", 0 }, /* 2.32.6, CUDA 13 */
	{ "c50fab5b8a7080d3f37e4d8d8b00a5ae35dc905a", 8 }, /* 2.32.7, CUDA 12 */
	{ "ca9493ed0854698ae629eaa8acc66d9546a6e1cc", 8 }, /* 2.32.7, CUDA 13 */
};

/* Each field has a variable, so that one without a value does not compile. */
static struct nccl_layout known_layout(uint32_t shift)
{
	uint32_t info_func = 0, info_input = 16, info_output = 24, info_count = 32, info_dtype = 40,
		 info_root = 48, info_comm = 56;
	uint32_t comm_magic = 0, comm_shared = 136, comm_top_ranks = 144, comm_top_locals = 152,
		 comm_channels = 160;
	uint32_t comm_hash = 1183512 + shift, comm_rank = 1183520 + shift,
		 comm_nranks = 1183524 + shift, comm_device = 1183528 + shift,
		 comm_bus_id = 1183552 + shift, comm_local_rank = 1183720 + shift,
		 comm_proxy = 1188272 + shift, comm_launched = 1196688 + shift;
	uint32_t channel_size = 448, channel_peers = 0, peer_send = 0;
	uint32_t connector_size = 232, connector_proxy = 24;
	uint32_t shared_p2p_bases = 1040, shared_coll_base = 1552;
	uint32_t proxy_thread = 376;
	uint32_t plan_comm = 16, plan_next = 24, plan_persistent = 32, plan_deferred = 33,
		 plan_p2ps = 184, plan_colls = 280, plan_ops = 304;
	uint32_t coll_next = 0, coll_func = 8, coll_input = 16, coll_output = 24, coll_count = 32,
		 coll_root = 40, coll_dtype = 44, coll_max_channels = 104, coll_algo = 106,
		 coll_proto = 107, coll_channels = 288;
	uint32_t p2p_next = 0, p2p_func = 8, p2p_called_func = 12, p2p_buffer = 16, p2p_count = 24,
		 p2p_dtype = 32, p2p_peer = 36;
	uint32_t op_number = 16, op_peer = 24, op_channel = 82, op_func = 85, op_pattern = 87,
		 op_task = 176, op_next = 240;
	uint32_t args_subs = 0, args_number = 38424, args_slice_steps = 38432,
		 args_chunk_size = 38440, args_func = 38483, args_waiter = 38616;
	uint32_t sub_size = 600, sub_connection = 0, sub_channel = 72, sub_steps = 76,
		 sub_peer = 96, sub_done = 160, sub_bytes = 512;
	uint32_t connection_owner = 12;

#define X(name, type, path, bytes, required) .name = (name),
	return (struct nccl_layout){ NCCL_FIELDS(X) };
#undef X
}

/* clang-format off */
static const uint32_t known_constants[NCCL_CONSTANT_COUNT] = {
	[NCCL_BROADCAST] = 0, [NCCL_REDUCE] = 1, [NCCL_ALL_GATHER] = 2, [NCCL_REDUCE_SCATTER] = 3,
	[NCCL_ALL_REDUCE] = 4, [NCCL_SEND] = 6, [NCCL_RECV] = 7, [NCCL_ALL_TO_ALL] = 8,
	[NCCL_SCATTER] = 9, [NCCL_GATHER] = 10, [NCCL_PUT_SIGNAL] = 12, [NCCL_SIGNAL] = 13,
	[NCCL_WAIT_SIGNAL] = 14,

	[NCCL_INT8] = 0, [NCCL_UINT8] = 1, [NCCL_INT32] = 2, [NCCL_UINT32] = 3, [NCCL_INT64] = 4,
	[NCCL_UINT64] = 5, [NCCL_FLOAT16] = 6, [NCCL_FLOAT32] = 7, [NCCL_FLOAT64] = 8,
	[NCCL_BFLOAT16] = 9, [NCCL_FLOAT8_E4M3] = 10, [NCCL_FLOAT8_E5M2] = 11,

	[NCCL_SEND_GPU_WAIT] = 8, [NCCL_SEND_WAIT] = 9, [NCCL_RECV_WAIT] = 10,
	[NCCL_RECV_FLUSH_WAIT] = 11, [NCCL_RECV_GPU_WAIT] = 12, [NCCL_SEND_PEER_WAIT] = 20,
	[NCCL_IDLE] = 13, [NCCL_ACTIVE] = 14, [NCCL_SLEEP] = 15, [NCCL_WAKEUP] = 16,
	[NCCL_APPEND] = 17, [NCCL_APPEND_END] = 18,

	[NCCL_PATTERN_CHAIN] = 7, [NCCL_PATTERN_DIRECT] = 8, [NCCL_PATTERN_NVLS] = 9,
	[NCCL_PATTERN_SEND] = 13, [NCCL_PATTERN_PROFILER] = NCCL_ABSENT,
};
/* clang-format on */
_Static_assert(NCCL_CONSTANT_COUNT == 42, "known_constants needs a value for every constant");

bool nccl_known_abi(const struct binary *binary, struct nccl_abi *abi)
{
	char id[128];

	binary_build_id(binary, id, sizeof(id));
	for (size_t i = 0; i < ARRAY_SIZE(known_builds); i++) {
		if (strcmp(id, known_builds[i].id) != 0)
			continue;
		abi->layout = known_layout(known_builds[i].comm_shift);
		memcpy(abi->constants, known_constants, sizeof(known_constants));
		return true;
	}
	return false;
}
