/* Reads every process of a capture again and again, on a thread of its own and with no pause. */
#ifndef CAPTURE_ROUNDS_H
#define CAPTURE_ROUNDS_H

#include "capture/targets.h"

struct rounds;

/* `busy_share` is how much of a core they may take while some job is not idle. */
struct rounds *rounds_new(struct targets *targets, int64_t stuck_after_ns, double busy_share);

/* Never waits. Returns true if a round has just ended. */
bool rounds_step(struct rounds *rounds);

/* Gives that round as a whole trace, like a snapshot that has watched for `stuck_after_ns`. */
void rounds_deliver(const struct rounds *rounds, struct sink sink);

/* Whether it has neither exited nor called exec. */
bool rounds_follow(const struct rounds *rounds, const struct trace_process *process);

/* Waits for a round that is under way. The targets must still be there. */
void rounds_free(struct rounds *rounds);

#endif
