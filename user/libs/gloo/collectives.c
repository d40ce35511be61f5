#include "libs/gloo/collectives.h"

#include <string.h>

/* These offsets are checked against each build's code, and against each call's values. */
const struct gloo_signature gloo_signatures[GLOO_COLLECTIVES] = {
	[GLOO_ALLREDUCE] = { "_ZN4gloo9allreduceERKNS_16AllreduceOptionsE", "gloo::allreduce",
			     "allreduce", "Allreduce", .timeout_at = 16, .buffer_at = 56,
			     .elements_at = 80, .element_size_at = 88, .reduction_at = 96,
			     .tag_at = 128, .segment_size_at = 136 },
	[GLOO_BROADCAST] = { "_ZN4gloo9broadcastERNS_16BroadcastOptionsE", "gloo::broadcast",
			     "broadcast", "Broadcast", .buffer_at = 24, .elements_at = 32,
			     .element_size_at = 40, .root_at = 48, .tag_at = 52, .timeout_at = 56 },
	[GLOO_REDUCE] = { "_ZN4gloo6reduceERNS_13ReduceOptionsE", "gloo::reduce", "reduce",
			  "AsyncReduce", .buffer_at = 24, .elements_at = 32, .element_size_at = 40,
			  .root_at = 48, .reduction_at = 56, .tag_at = 88, .segment_size_at = 96,
			  .timeout_at = 104 },
	[GLOO_ALLGATHER] = { "_ZN4gloo9allgatherERNS_16AllgatherOptionsE", "gloo::allgather",
			     "allgather", "Allgather", GLOO_EQUAL_SHARES, .buffer_at = 24,
			     .element_size_at = 32, .tag_at = 40, .timeout_at = 48 },
	[GLOO_ALLGATHERV] = { "_ZN4gloo10allgathervERNS_17AllgathervOptionsE", "gloo::allgatherv",
			      "allgather", NULL, GLOO_UNEQUAL_SHARES, .buffer_at = 24,
			      .element_size_at = 56, .tag_at = 64, .timeout_at = 72 },
	[GLOO_GATHER] = { "_ZN4gloo6gatherERNS_13GatherOptionsE", "gloo::gather", "gather",
			  "AsyncGather", .buffer_at = 16, .element_size_at = 32, .root_at = 40,
			  .tag_at = 44, .timeout_at = 48 },
	[GLOO_SCATTER] = { "_ZN4gloo7scatterERNS_14ScatterOptionsE", "gloo::scatter", "scatter",
			   "AsyncScatter", .buffer_at = 40, .element_size_at = 48, .root_at = 56,
			   .tag_at = 60, .timeout_at = 64 },
	[GLOO_ALLTOALL] = { "_ZN4gloo8alltoallERNS_15AlltoallOptionsE", "gloo::alltoall",
			    "alltoall", "Alltoall", GLOO_EQUAL_SHARES, .buffer_at = 16,
			    .element_size_at = 32, .tag_at = 40, .timeout_at = 48 },
	[GLOO_ALLTOALLV] = { "_ZN4gloo9alltoallvERNS_16AlltoallvOptionsE", "gloo::alltoallv",
			     "alltoall", NULL, GLOO_UNEQUAL_SHARES, .buffer_at = 16,
			     .element_size_at = 128, .tag_at = 136, .timeout_at = 144 },
	[GLOO_BARRIER] = { "_ZN4gloo7barrierERNS_14BarrierOptionsE", "gloo::barrier", "barrier",
			   "Barrier", .tag_at = 24, .timeout_at = 32 },
};

const struct gloo_signature *gloo_signature_of_work(const char class_name[GLOO_CLASS_BYTES])
{
	size_t length = strnlen(class_name, GLOO_CLASS_BYTES);

	/* A work of that name would otherwise pass for a reduce. */
	if (memmem(class_name, length, "ReduceScatter", strlen("ReduceScatter")))
		return NULL;
	for (size_t i = 0; i < GLOO_COLLECTIVES; i++) {
		const char *part = gloo_signatures[i].work_class;

		if (part && memmem(class_name, length, part, strlen(part)))
			return &gloo_signatures[i];
	}
	return NULL;
}
