/* What a proxy thread does between ops: Idle, Sleep and Append. */
#ifndef LIBS_NCCL_CONTROL_H
#define LIBS_NCCL_CONTROL_H

#include "libs/nccl/build.h"
#include "util/table.h"

struct nccl_control {
	const struct nccl_build *build;
	struct source *source;
	struct table threads;
};

struct nccl_control nccl_control_new(const struct nccl_build *build, struct source *source);
void nccl_control_add(struct nccl_control *control, const struct nccl_control_record *record);
void nccl_control_cut(struct nccl_control *control, struct cut cut);

#endif
