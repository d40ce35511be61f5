/* The part of NCCL's API that the job calls, so that it builds without NCCL's headers. */
#ifndef JOB_NCCL_H
#define JOB_NCCL_H

#include "../cpugpu/cpugpu.h"
#include "fail.h"
#include "options.h"

enum { NCCL_SUM = 0, NCCL_IN_PROGRESS = 7 };

enum {
	NCCL_INT8 = 0,
	NCCL_INT32 = 2,
	NCCL_INT64 = 4,
	NCCL_FLOAT16 = 6,
	NCCL_FLOAT32 = 7,
	NCCL_FLOAT64 = 8,
	NCCL_BFLOAT16 = 9,
};

struct nccl_comm;

struct unique_id {
	char bytes[128];
};

#define BUFFERS const void *input, void *output, size_t count, int type
#define QUEUE struct nccl_comm *comm, struct stream *stream

extern struct nccl_api {
	int (*GetVersion)(int *version);
	int (*GetUniqueId)(struct unique_id *id);
	int (*CommInitRank)(struct nccl_comm **comm, int ranks, struct unique_id id, int rank);
	int (*CommInitRankConfig)(struct nccl_comm **comm, int ranks, struct unique_id id, int rank,
				  void *config);
	int (*CommInitRankScalable)(struct nccl_comm **comm, int ranks, int rank, int id_count,
				    struct unique_id *ids, void *config);
	int (*CommGetAsyncError)(struct nccl_comm *comm, int *error);
	int (*CommSplit)(struct nccl_comm *comm, int color, int key, struct nccl_comm **part,
			 void *config);
	int (*CommCount)(struct nccl_comm *comm, int *ranks);
	int (*CommUserRank)(struct nccl_comm *comm, int *rank);
	int (*CommDestroy)(struct nccl_comm *comm);
	int (*CommAbort)(struct nccl_comm *comm);
	int (*GroupStart)(void);
	int (*GroupEnd)(void);
	int (*AllReduce)(BUFFERS, int reduction, QUEUE);
	int (*AllGather)(BUFFERS, QUEUE);
	int (*ReduceScatter)(BUFFERS, int reduction, QUEUE);
	int (*Broadcast)(BUFFERS, int root, QUEUE);
	int (*Reduce)(BUFFERS, int reduction, int root, QUEUE);
	int (*AlltoAll)(BUFFERS, QUEUE);
	int (*Gather)(BUFFERS, int root, QUEUE);
	int (*Scatter)(BUFFERS, int root, QUEUE);
	int (*Send)(const void *input, size_t count, int type, int peer, QUEUE);
	int (*Recv)(void *output, size_t count, int type, int peer, QUEUE);
	const char *(*GetErrorString)(int error);
} nccl;

#undef BUFFERS
#undef QUEUE

/* Loads the library and its plugins into `rank`'s process and fills in `nccl`, or exits. */
void nccl_load(const struct options *options, int rank);

void nccl_check(int error, const char *call);

#define CHECK(call) nccl_check(call, #call)

#endif
