/* All that differs from one build of NCCL to the next. */
#ifndef LIBS_NCCL_BUILD_H
#define LIBS_NCCL_BUILD_H

#include "libs/library.h"
#include "nccl_records.h"

#define NCCL_VERSION_FUNCTION "ncclGetVersion"

/*
 * X(name, enumerator, first minor version, last one). ANY is for one that a build may lack.
 * Functions, types and states each stand together.
 * After a change here, run scripts/generate-nccl-layouts.
 */
/* clang-format off */
#define NCCL_CONSTANTS(X) \
	X(NCCL_BROADCAST,        "ncclFuncBroadcast", 18, NOW) \
	X(NCCL_REDUCE,           "ncclFuncReduce", 18, NOW) \
	X(NCCL_ALL_GATHER,       "ncclFuncAllGather", 18, NOW) \
	X(NCCL_REDUCE_SCATTER,   "ncclFuncReduceScatter", 18, NOW) \
	X(NCCL_ALL_REDUCE,       "ncclFuncAllReduce", 18, NOW) \
	X(NCCL_SEND,             "ncclFuncSend", 18, NOW) \
	X(NCCL_RECV,             "ncclFuncRecv", 18, NOW) \
	X(NCCL_ALL_TO_ALL,       "ncclFuncAlltoAll", ANY, ANY) \
	X(NCCL_SCATTER,          "ncclFuncScatter", ANY, ANY) \
	X(NCCL_GATHER,           "ncclFuncGather", ANY, ANY) \
	X(NCCL_PUT_SIGNAL,       "ncclFuncPutSignal", ANY, ANY) \
	X(NCCL_SIGNAL,           "ncclFuncSignal", ANY, ANY) \
	X(NCCL_WAIT_SIGNAL,      "ncclFuncWaitSignal", ANY, ANY) \
	X(NCCL_INT8,             "ncclInt8", 18, NOW) \
	X(NCCL_UINT8,            "ncclUint8", 18, NOW) \
	X(NCCL_INT32,            "ncclInt32", 18, NOW) \
	X(NCCL_UINT32,           "ncclUint32", 18, NOW) \
	X(NCCL_INT64,            "ncclInt64", 18, NOW) \
	X(NCCL_UINT64,           "ncclUint64", 18, NOW) \
	X(NCCL_FLOAT16,          "ncclFloat16", 18, NOW) \
	X(NCCL_FLOAT32,          "ncclFloat32", 18, NOW) \
	X(NCCL_FLOAT64,          "ncclFloat64", 18, NOW) \
	X(NCCL_BFLOAT16,         "ncclBfloat16", ANY, ANY) \
	X(NCCL_FLOAT8_E4M3,      "ncclFloat8e4m3", ANY, ANY) \
	X(NCCL_FLOAT8_E5M2,      "ncclFloat8e5m2", ANY, ANY) \
	X(NCCL_SEND_GPU_WAIT,    "ncclProfilerProxyStepSendGPUWait", 23, NOW) \
	X(NCCL_SEND_WAIT,        "ncclProfilerProxyStepSendWait", 23, NOW) \
	X(NCCL_RECV_WAIT,        "ncclProfilerProxyStepRecvWait", 23, NOW) \
	X(NCCL_RECV_FLUSH_WAIT,  "ncclProfilerProxyStepRecvFlushWait", 23, NOW) \
	X(NCCL_RECV_GPU_WAIT,    "ncclProfilerProxyStepRecvGPUWait", 23, NOW) \
	X(NCCL_SEND_PEER_WAIT,   "ncclProfilerProxyStepSendPeerWait_v4", ANY, ANY) \
	X(NCCL_IDLE,             "ncclProfilerProxyCtrlIdle", 23, NOW) \
	X(NCCL_ACTIVE,           "ncclProfilerProxyCtrlActive", 23, NOW) \
	X(NCCL_SLEEP,            "ncclProfilerProxyCtrlSleep", 23, NOW) \
	X(NCCL_WAKEUP,           "ncclProfilerProxyCtrlWakeup", 23, NOW) \
	X(NCCL_APPEND,           "ncclProfilerProxyCtrlAppend", 23, NOW) \
	X(NCCL_APPEND_END,       "ncclProfilerProxyCtrlAppendEnd", 23, NOW) \
	X(NCCL_STEP_END,         "ncclProxyProfileEnd", 18, 22) \
	X(NCCL_BATCH_RUNS,       "ncclProxyOpProgress", 18, 22) \
	X(NCCL_BATCH_OVER,       "ncclProxyOpNone", 18, 22) \
	X(NCCL_PATTERN_RING,     "ncclPatternRing", 18, 19) \
	X(NCCL_PATTERN_RING_TWICE,"ncclPatternRingTwice", 18, 19) \
	X(NCCL_PATTERN_FROM_ROOT,"ncclPatternPipelineFrom", 18, 19) \
	X(NCCL_PATTERN_TO_ROOT,  "ncclPatternPipelineTo", 18, 19) \
	X(NCCL_PATTERN_TREE,     "ncclPatternTreeUpDown", 18, 19) \
	X(NCCL_PATTERN_SEND,     "ncclPatternSend", 18, NOW) \
	X(NCCL_PATTERN_CHAIN,    "ncclPatternCollnetChain", 18, NOW) \
	X(NCCL_PATTERN_DIRECT,   "ncclPatternCollnetDirect", 18, NOW) \
	X(NCCL_PATTERN_NVLS,     "ncclPatternNvls", 18, NOW) \
	X(NCCL_PATTERN_PROFILER, "ncclPatternProfiler", ANY, ANY)

/* What some of those were called in older versions. */
#define NCCL_OLDER_CONSTANTS(X) \
	X(NCCL_SEND_GPU_WAIT,    "ncclProxyProfileSendGPUWait", 18, 22) \
	X(NCCL_SEND_WAIT,        "ncclProxyProfileSendWait", 18, 22) \
	X(NCCL_RECV_WAIT,        "ncclProxyProfileRecvWait", 18, 22) \
	X(NCCL_RECV_FLUSH_WAIT,  "ncclProxyProfileRecvFlushWait", 18, 22) \
	X(NCCL_RECV_GPU_WAIT,    "ncclProxyProfileRecvGPUWait", 18, 22) \
	X(NCCL_IDLE,             "ncclProxyProfileIdle", 18, 22) \
	X(NCCL_ACTIVE,           "ncclProxyProfileActive", 18, 22) \
	X(NCCL_SLEEP,            "ncclProxyProfileSleep", 18, 22) \
	X(NCCL_WAKEUP,           "ncclProxyProfileWakeup", 18, 22) \
	X(NCCL_APPEND,           "ncclProxyProfileAppend", 18, 22) \
	X(NCCL_APPEND_END,       "ncclProxyProfileAppendEnd", 18, 22)
/* clang-format on */

enum nccl_constant {
#define X(name, ...) name,
	NCCL_CONSTANTS(X)
#undef X
		NCCL_CONSTANT_COUNT
};

/* What DWARF gives. A field or a constant that the build lacks is NCCL_ABSENT. */
struct nccl_abi {
	struct nccl_layout layout;
	uint32_t constants[NCCL_CONSTANT_COUNT];
};

enum { NCCL_ALGORITHMS = 16, NCCL_PROTOCOLS = 8 };

struct nccl_build {
	struct build base;
	uint32_t version; /* 22809 is 2.28.9 */
	struct nccl_abi abi;
	char algorithms[NCCL_ALGORITHMS][WORD_BYTES]; /* empty where unknown */
	char protocols[NCCL_PROTOCOLS][WORD_BYTES];
	/* From the start of its code, or 0. */
	struct {
		uint64_t comms, comm_count, last_warning, plugin_events, plugin_status;
	} globals;
};

bool nccl_examine(const struct binary *binary, enum detail detail, struct build *base,
		  struct error *error);

#endif
