/* Before the profiler a plan does not list its tasks, and an op names none. This supplies both. */
#ifndef LIBS_NCCL_EARLY_H
#define LIBS_NCCL_EARLY_H

#include "libs/nccl/build.h"
#include "libs/nccl/draft.h"
#include "util/table.h"

struct nccl_early {
	const struct nccl_build *build;
	struct table staged;   /* collectives, by the address of their plan or communicator */
	struct table messages; /* calls that send or receive, by communicator */
};

struct nccl_early nccl_early_new(const struct nccl_build *build);
void nccl_early_add_call(struct nccl_early *early, const struct nccl_call_record *record);
void nccl_early_stage(struct nccl_early *early, const struct nccl_task_record *record);

/* Adds the plan's tasks to a draft that has only its ops, and makes those name their tasks. */
void nccl_early_complete(struct nccl_early *early, const struct nccl_plan_record *plan,
			 struct nccl_draft *draft);

/* What stands for an op's function, which it does not carry, in its key. */
uint8_t nccl_early_func(const struct nccl_build *build, uint64_t op_number, bool sends);

void nccl_early_forget(struct nccl_early *early);

#endif
