/* Gathers the records of a launch plan and turns them into a group and its tasks. */
#ifndef LIBS_NCCL_PLANS_H
#define LIBS_NCCL_PLANS_H

#include "libs/nccl/calls.h"
#include "libs/nccl/early.h"
#include "libs/nccl/tasks.h"

struct nccl_plans {
	const struct nccl_build *build;
	struct source *source;
	struct nccl_calls *calls;
	struct nccl_tasks *tasks;
	struct table drafts; /* by launching thread */
	struct nccl_early early;
	struct table counted; /* collectives since the attach, where NCCL does not count them */
	bool lost_count;
	struct table called; /* communicators that have had a call since their last capture */
};

struct nccl_plans nccl_plans_new(struct nccl_calls *calls, struct nccl_tasks *tasks);
void nccl_plans_add_task(struct nccl_plans *plans, const struct nccl_task_record *record);
void nccl_plans_add_work(struct nccl_plans *plans, const struct nccl_work_counters_record *record);
void nccl_plans_add_op(struct nccl_plans *plans, const struct nccl_planned_op_record *record);
void nccl_plans_launch(struct nccl_plans *plans, const struct nccl_plan_record *record);

/* After lost records, collectives can no longer be counted from the attach. */
void nccl_plans_forget(struct nccl_plans *plans, bool lost);

#endif
