/* The records of a launch plan, before they become spans. */
#ifndef LIBS_NCCL_DRAFT_H
#define LIBS_NCCL_DRAFT_H

#include "nccl_records.h"
#include "util/vector.h"

struct nccl_draft_task {
	struct nccl_task_record record;
	bool partial;	   /* it may have ops that cannot be linked to it */
	uint64_t channels; /* bits for those of a collective that reach the proxy one by one */
};

struct nccl_draft {
	VECTOR(struct nccl_draft_task) tasks;
	VECTOR(struct nccl_planned_op_record) ops;
	struct nccl_work_counters_record *work; /* or NULL */
};

#endif
