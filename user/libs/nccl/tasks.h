/* Groups and tasks from their launch until their last proxy op and kernel have stopped. */
#ifndef LIBS_NCCL_TASKS_H
#define LIBS_NCCL_TASKS_H

#include <sys/queue.h>

#include "libs/nccl/build.h"
#include "libs/nccl/kernels.h"
#include "target/memory.h"
#include "util/table.h"

struct nccl_group;
struct nccl_task;

TAILQ_HEAD(nccl_task_list, nccl_task);

struct nccl_tasks {
	const struct nccl_build *build;
	struct source *source;
	struct nccl_task_list open; /* oldest first */
	size_t open_count;
	struct table by_op;
	struct table proxies;
	struct table launchers; /* by pthread: the local rank, from 1, that owns that proxy */
	struct nccl_kernels kernels;
};

/* Past this many, the oldest task is given up as partial. */
enum { NCCL_MOST_OPEN_TASKS = 1 << 17 };

/* For this long after a gap, ops whose start was missed may hide others. */
#define NCCL_SETTLING_NS (500 * NS_PER_MS)

void nccl_tasks_init(struct nccl_tasks *tasks, const struct nccl_build *build,
		     struct source *source);

/* A group is built with these three, its spans at the time of the launch, and then launched. */
struct nccl_group *nccl_group_new(const struct span *span, const struct nccl_plan_record *plan);
/*
 * A collective does not end before an op has started on each of `channels`, which are bits. Its
 * kernel cannot begin before `floor_ns`, unless that is 0.
 */
struct nccl_task *nccl_group_add_task(struct nccl_group *group, const struct span *span,
				      uint64_t channels, int64_t floor_ns);
void nccl_task_expect(struct nccl_task *task, const struct nccl_planned_op_record *op);
void nccl_task_expect_kernel(struct nccl_tasks *tasks, struct nccl_task *task,
			     const struct nccl_kernel_key *key);
void nccl_tasks_launch(struct nccl_tasks *tasks, struct nccl_group *group);

/* Returns the span id of the op's task, or 0 if its launch was not seen. */
int64_t nccl_tasks_start_op(struct nccl_tasks *tasks, const struct nccl_op_record *op);
void nccl_tasks_stop_op(struct nccl_tasks *tasks, const struct nccl_op_record *op,
			const struct span *span);

void nccl_tasks_add_kernel(struct nccl_tasks *tasks, const struct nccl_kernel_record *record);

/* Whether the proxy carries the op for a local rank other than its own, as with PXN. */
bool nccl_tasks_is_siblings(const struct nccl_tasks *tasks, const struct nccl_op_record *op);

/* Whether the op is of a collective whose communicator is known to own its connections. */
bool nccl_tasks_owns_connection(const struct nccl_tasks *tasks, const struct nccl_op_record *op);

/* Soon after a gap, looks for ops that began in it. */
void nccl_tasks_sample(struct nccl_tasks *tasks, const struct memory *memory);

void nccl_tasks_tick(struct nccl_tasks *tasks, int64_t now_ns);
void nccl_tasks_cut(struct nccl_tasks *tasks, struct cut cut);

#endif
