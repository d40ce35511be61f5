/* All that differs from one build of NCCL to the next. */
#ifndef LIBS_NCCL_BUILD_H
#define LIBS_NCCL_BUILD_H

#include "libs/library.h"
#include "nccl_records.h"

#define NCCL_VERSION_FUNCTION "ncclGetVersion"

/* X(name, enumerator, required). Functions, types and states each stand together. */
/* clang-format off */
#define NCCL_CONSTANTS(X) \
	X(NCCL_BROADCAST,        "ncclFuncBroadcast", true) \
	X(NCCL_REDUCE,           "ncclFuncReduce", true) \
	X(NCCL_ALL_GATHER,       "ncclFuncAllGather", true) \
	X(NCCL_REDUCE_SCATTER,   "ncclFuncReduceScatter", true) \
	X(NCCL_ALL_REDUCE,       "ncclFuncAllReduce", true) \
	X(NCCL_SEND,             "ncclFuncSend", true) \
	X(NCCL_RECV,             "ncclFuncRecv", true) \
	X(NCCL_ALL_TO_ALL,       "ncclFuncAlltoAll", false) \
	X(NCCL_SCATTER,          "ncclFuncScatter", false) \
	X(NCCL_GATHER,           "ncclFuncGather", false) \
	X(NCCL_PUT_SIGNAL,       "ncclFuncPutSignal", false) \
	X(NCCL_SIGNAL,           "ncclFuncSignal", false) \
	X(NCCL_WAIT_SIGNAL,      "ncclFuncWaitSignal", false) \
	X(NCCL_INT8,             "ncclInt8", true) \
	X(NCCL_UINT8,            "ncclUint8", true) \
	X(NCCL_INT32,            "ncclInt32", true) \
	X(NCCL_UINT32,           "ncclUint32", true) \
	X(NCCL_INT64,            "ncclInt64", true) \
	X(NCCL_UINT64,           "ncclUint64", true) \
	X(NCCL_FLOAT16,          "ncclFloat16", true) \
	X(NCCL_FLOAT32,          "ncclFloat32", true) \
	X(NCCL_FLOAT64,          "ncclFloat64", true) \
	X(NCCL_BFLOAT16,         "ncclBfloat16", false) \
	X(NCCL_FLOAT8_E4M3,      "ncclFloat8e4m3", false) \
	X(NCCL_FLOAT8_E5M2,      "ncclFloat8e5m2", false) \
	X(NCCL_SEND_GPU_WAIT,    "ncclProfilerProxyStepSendGPUWait", true) \
	X(NCCL_SEND_WAIT,        "ncclProfilerProxyStepSendWait", true) \
	X(NCCL_RECV_WAIT,        "ncclProfilerProxyStepRecvWait", true) \
	X(NCCL_RECV_FLUSH_WAIT,  "ncclProfilerProxyStepRecvFlushWait", true) \
	X(NCCL_RECV_GPU_WAIT,    "ncclProfilerProxyStepRecvGPUWait", true) \
	X(NCCL_SEND_PEER_WAIT,   "ncclProfilerProxyStepSendPeerWait_v4", false) \
	X(NCCL_IDLE,             "ncclProfilerProxyCtrlIdle", true) \
	X(NCCL_ACTIVE,           "ncclProfilerProxyCtrlActive", true) \
	X(NCCL_SLEEP,            "ncclProfilerProxyCtrlSleep", true) \
	X(NCCL_WAKEUP,           "ncclProfilerProxyCtrlWakeup", true) \
	X(NCCL_APPEND,           "ncclProfilerProxyCtrlAppend", true) \
	X(NCCL_APPEND_END,       "ncclProfilerProxyCtrlAppendEnd", true) \
	X(NCCL_PATTERN_SEND,     "ncclPatternSend", true) \
	X(NCCL_PATTERN_CHAIN,    "ncclPatternCollnetChain", true) \
	X(NCCL_PATTERN_DIRECT,   "ncclPatternCollnetDirect", true) \
	X(NCCL_PATTERN_NVLS,     "ncclPatternNvls", true) \
	X(NCCL_PATTERN_PROFILER, "ncclPatternProfiler", false)
/* clang-format on */

enum nccl_constant {
#define X(name, enumerator, required) name,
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
};

bool nccl_examine(const struct binary *binary, enum detail detail, struct build *base,
		  struct error *error);

#endif
