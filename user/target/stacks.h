/* Which landmarks each of a process's threads is within. */
#ifndef TARGET_STACKS_H
#define TARGET_STACKS_H

#include "target/landmarks.h"
#include "target/threads.h"
#include "target/unwind.h"

enum { MOST_SIGHTINGS = 8, MOST_HELD = 64 };

/* One file's landmarks, in one process. */
struct landmark_set {
	const struct landmarks *landmarks;
	uint64_t code_base;
};

/* A frame of a landmark. */
struct sighting {
	size_t set, landmark;
	uint64_t pc, canonical; /* the frame lies below that address, and its caller's above */
	uint64_t arguments[MOST_ARGUMENTS];
	uint8_t argument_bytes[MOST_ARGUMENTS]; /* how many low ones are known: 0, 4 or 8 */
	struct registers caller;
	size_t held_count; /* of the thread's, those from this frame inwards */
};

struct thread_stack {
	struct thread_copy copy;
	bool is_whole; /* it was unwound to the end, so that no landmark is missing */
	size_t data_at;
	size_t sighting_count; /* the innermost comes first */
	struct sighting sightings[MOST_SIGHTINGS];
	/* What its frames have in preserved registers, which unlike a stack hold little that is
	 * stale. */
	uint64_t held[MOST_HELD];
};

struct stacks {
	struct thread_stack *threads;
	size_t count;
	bool listed_all;
	void *shared;
};

struct stack_request {
	const struct process *process;
	const struct landmark_set *sets;
	size_t set_count;
	bool may_pause,
		may_sample; /* the threads that are running, each for as long as its copy takes */
};

/* Gives no threads if it fails. */
struct stacks stacks_read(struct stack_request request);

struct stack_copy stacks_data(const struct stacks *stacks, const struct thread_stack *thread);

bool stacks_copied_all(const struct stacks *stacks);

void stacks_free(struct stacks *stacks);

#endif
