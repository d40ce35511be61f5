/* Proxy ops and the phases of their steps. */
#ifndef LIBS_NCCL_OPS_H
#define LIBS_NCCL_OPS_H

#include "libs/nccl/tasks.h"

struct nccl_ops {
	const struct nccl_build *build;
	struct source *source;
	struct nccl_tasks *tasks;
	struct table running; /* by the address of their sub */
	int64_t changed_ns;   /* when one last started or stopped */
};

struct nccl_ops nccl_ops_new(struct nccl_tasks *tasks);
void nccl_ops_start(struct nccl_ops *ops, const struct nccl_op_record *record);
void nccl_ops_stop(struct nccl_ops *ops, const struct nccl_op_record *record);
/* Returns false for a state that begins no phase. */
bool nccl_ops_step(struct nccl_ops *ops, const struct nccl_step_record *record);
struct sampled nccl_ops_sample(struct nccl_ops *ops, const struct memory *memory);
void nccl_ops_cut(struct nccl_ops *ops, struct cut cut);

#endif
