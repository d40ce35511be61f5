#include "libs/nccl/names.h"

#include <stdio.h>

static const struct nccl_function functions[NCCL_CONSTANT_COUNT + 1] = {
	[NCCL_BROADCAST] = { "ncclBroadcast", "broadcast", NCCL_KIND_COLLECTIVE, true },
	[NCCL_REDUCE] = { "ncclReduce", "reduce", NCCL_KIND_COLLECTIVE, true },
	[NCCL_ALL_GATHER] = { "ncclAllGather", "allgather", NCCL_KIND_COLLECTIVE, false },
	[NCCL_REDUCE_SCATTER] = { "ncclReduceScatter", "reducescatter", NCCL_KIND_COLLECTIVE,
				  false },
	[NCCL_ALL_REDUCE] = { "ncclAllReduce", "allreduce", NCCL_KIND_COLLECTIVE, false },
	[NCCL_SEND] = { "ncclSend", "send", NCCL_KIND_P2P, false },
	[NCCL_RECV] = { "ncclRecv", "recv", NCCL_KIND_P2P, false },
	[NCCL_ALL_TO_ALL] = { "ncclAlltoAll", "alltoall", NCCL_KIND_SPLIT, false },
	[NCCL_SCATTER] = { "ncclScatter", "scatter", NCCL_KIND_SPLIT, true },
	[NCCL_GATHER] = { "ncclGather", "gather", NCCL_KIND_SPLIT, true },
	[NCCL_PUT_SIGNAL] = { "ncclPutSignal", NULL, NCCL_KIND_OTHER, false },
	[NCCL_SIGNAL] = { "ncclSignal", NULL, NCCL_KIND_OTHER, false },
	[NCCL_WAIT_SIGNAL] = { "ncclWaitSignal", NULL, NCCL_KIND_OTHER, false },
	/* The function that was seen, when its caller cannot be named. */
	[NCCL_CONSTANT_COUNT] = { "ncclEnqueueCheck", NULL, NCCL_KIND_OTHER, false },
};

static const struct dtype {
	const char *name;
	unsigned bytes;
} dtypes[NCCL_CONSTANT_COUNT + 1] = {
	[NCCL_INT8] = { "int8", 1 },
	[NCCL_UINT8] = { "uint8", 1 },
	[NCCL_INT32] = { "int32", 4 },
	[NCCL_UINT32] = { "uint32", 4 },
	[NCCL_INT64] = { "int64", 8 },
	[NCCL_UINT64] = { "uint64", 8 },
	[NCCL_FLOAT16] = { "float16", 2 },
	[NCCL_FLOAT32] = { "float32", 4 },
	[NCCL_FLOAT64] = { "float64", 8 },
	[NCCL_BFLOAT16] = { "bfloat16", 2 },
	[NCCL_FLOAT8_E4M3] = { "float8e4m3", 1 },
	[NCCL_FLOAT8_E5M2] = { "float8e5m2", 1 },
};

enum nccl_constant nccl_constant_of(const struct nccl_build *build, uint32_t value,
				    enum nccl_constant first, enum nccl_constant last)
{
	for (enum nccl_constant constant = first; constant <= last; constant++)
		if (build->abi.constants[constant] == value && value != NCCL_ABSENT)
			return constant;
	return NCCL_CONSTANT_COUNT;
}

const struct nccl_function *nccl_function(const struct nccl_build *build, uint32_t func)
{
	return &functions[nccl_constant_of(build, func, NCCL_BROADCAST, NCCL_WAIT_SIGNAL)];
}

static const struct dtype *dtype_of(const struct nccl_build *build, uint32_t dtype)
{
	return &dtypes[nccl_constant_of(build, dtype, NCCL_INT8, NCCL_FLOAT8_E5M2)];
}

const char *nccl_dtype_name(const struct nccl_build *build, uint32_t dtype)
{
	return dtype_of(build, dtype)->name;
}

/* NCCL packs the hex digits of a PCI address into one number. */
void nccl_format_bus_id(char *to, size_t size, unsigned long long bus_id)
{
	snprintf(to, size, "%04llx:%02llx:%02llx.%llx", bus_id >> 20, bus_id >> 12 & 0xff,
		 bus_id >> 4 & 0xff, bus_id & 0xf);
}

int64_t nccl_bytes(const struct nccl_build *build, const struct nccl_arguments *arguments)
{
	unsigned element = dtype_of(build, arguments->dtype)->bytes;
	int64_t bytes;

	if (!element || __builtin_mul_overflow(arguments->count, element, &bytes))
		return UNKNOWN;
	return bytes;
}

void nccl_describe(const struct nccl_build *build, const struct nccl_comm *comm,
		   const struct nccl_arguments *arguments, struct span *span)
{
	const struct nccl_function *function = nccl_function(build, arguments->func);
	int64_t bytes = nccl_bytes(build, arguments);

	if (comm->address) {
		if (build->abi.layout.comm_hash != NCCL_ABSENT)
			span_set(span, SPAN_COMM, comm->hash);
		span_set(span, SPAN_RANK, comm->rank);
		span_set(span, SPAN_NRANKS, comm->nranks);
	}
	if (function->kind == NCCL_KIND_OTHER)
		return;
	span->words[SPAN_OP] = function->op;
	span->words[SPAN_DTYPE] = dtype_of(build, arguments->dtype)->name;
	if (arguments->count <= INT64_MAX)
		span_set(span, SPAN_COUNT, arguments->count);
	if (bytes != UNKNOWN)
		span_set(span, SPAN_BYTES, bytes);
	if (function->rooted)
		span_set(span, SPAN_ROOT, arguments->root);
	if (function->kind == NCCL_KIND_P2P)
		span_set(span, SPAN_PEER, arguments->root);
}
