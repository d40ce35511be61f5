/* A job's state, read with no probe and no privilege beyond that of ptrace. */
#ifndef CAPTURE_SNAPSHOT_H
#define CAPTURE_SNAPSHOT_H

#include <signal.h>

#include "model/trace.h"
#include "target/process.h"

struct snapshot;

/* Finds the job and takes a first reading. With no roots, it covers every process that it may. */
struct snapshot *snapshot_new(const pid_list *roots, int64_t stuck_after_ns, struct error *error);

/* Reads again until all that was waiting has moved, or `stuck_after_ns` has passed. */
void snapshot_watch(struct snapshot *snapshot, const volatile sig_atomic_t *stop_asked);

/* Gives the latest reading as a whole trace. */
void snapshot_deliver(const struct snapshot *snapshot, struct sink sink);

void snapshot_free(struct snapshot *snapshot);

#endif
