/* A job's state, read with no probe and no privilege beyond that of ptrace. */
#ifndef CAPTURE_SNAPSHOT_H
#define CAPTURE_SNAPSHOT_H

#include "model/trace.h"
#include "target/process.h"

struct snapshot;

/* Finds the job and takes a first reading. With no roots, it covers every process that it may. */
struct snapshot *snapshot_new(const pid_list *roots, struct error *error);

/* Reads again until all that was waiting has moved, or has been watched for this long. */
void snapshot_watch(struct snapshot *snapshot, int64_t longest_ns);

/* Gives the latest reading as a whole trace. */
void snapshot_deliver(const struct snapshot *snapshot, struct sink sink);

void snapshot_free(struct snapshot *snapshot);

#endif
