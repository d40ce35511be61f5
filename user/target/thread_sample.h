/* A running thread's registers and stack, as the kernel finds them at one tick of a timer. */
#ifndef TARGET_THREAD_SAMPLE_H
#define TARGET_THREAD_SAMPLE_H

#include "target/registers.h"

enum { SAMPLED_STACK_BYTES = 32 << 10 };

struct thread_sample {
	struct registers registers;
	size_t bytes;
	uint8_t stack[SAMPLED_STACK_BYTES]; /* from its stack pointer up */
};

/* Fails without the right to use perf events, or if the thread does not soon get a CPU. */
bool thread_sample_take(pid_t tid, struct thread_sample *sample);

#endif
