/* Copies a thread's registers and stack. */
#ifndef TARGET_THREADS_H
#define TARGET_THREADS_H

#include "target/memory.h"
#include "target/registers.h"

struct thread_copy {
	pid_t tid;
	bool copied, gone;
	/* Not 0 if it was asleep or stopped, and the same next time only if it has not run since.
	 */
	uint64_t rest;
	struct registers registers;
	size_t bytes; /* from its stack pointer up */
};

void threads_list(const struct process *process, pid_list *tids);

struct thread_source {
	const struct process *process;
	const region_list *regions;
	/* Then the caller must be a child that soon exits, and have SIGCHLD blocked. */
	bool may_pause;
	bool may_sample; /* which takes CAP_PERFMON, and stops nothing */
};

/* A thread that is running can be copied only by pausing or sampling it. */
struct thread_copy thread_copy(const struct thread_source *source, pid_t tid, void *stack,
			       size_t room);

#endif
