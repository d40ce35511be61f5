/* API calls, kept until the tasks that they become are launched. */
#ifndef LIBS_NCCL_CALLS_H
#define LIBS_NCCL_CALLS_H

#include "libs/nccl/build.h"
#include "util/table.h"

struct nccl_calls {
	const struct nccl_build *build;
	struct source *source;
	struct table by_comm;
};

struct nccl_call {
	int64_t span_id; /* 0 if it may be any of several that passed the same */
	struct nccl_arguments arguments;
	int64_t site; /* or 0 */
	int64_t time_ns;
};

struct nccl_calls nccl_calls_new(const struct nccl_build *build, struct source *source);

/* The call's span is held back until it is known whether a CUDA graph has captured it. */
void nccl_calls_add(struct nccl_calls *calls, const struct nccl_call_record *record);

/* The call that made this task, or NULL. The pointer holds until the next add or forget. */
const struct nccl_call *nccl_calls_claim(struct nccl_calls *calls, const struct nccl_comm *comm,
					 const struct nccl_task_record *task);

/* Some of the waiting calls may have been captured in a graph, and then will never be claimed. */
void nccl_calls_note_graph(struct nccl_calls *calls, const struct nccl_comm *comm);

/* The calls that made the newest `tasks` have gone into a graph; with 0, all that are waiting. */
void nccl_calls_capture(struct nccl_calls *calls, const struct nccl_comm *comm, size_t tasks);

/* Symmetric kernels, copy engines and fused broadcasts run from a plan that lists no task. */
void nccl_calls_note_empty_plan(struct nccl_calls *calls, const struct nccl_comm *comm);

/* Whether a broadcast is among the calls that no task has claimed. */
bool nccl_calls_has_broadcast(const struct nccl_calls *calls, const struct nccl_comm *comm);

/* Delivers the spans that are held back. */
void nccl_calls_deliver(struct nccl_calls *calls, const struct nccl_comm *comm);
void nccl_calls_tick(struct nccl_calls *calls, int64_t now_ns);

/* After the last plan that the waiting calls gave. */
void nccl_calls_conclude(struct nccl_calls *calls, const struct nccl_comm *comm);

void nccl_calls_forget_all(struct nccl_calls *calls);

#endif
