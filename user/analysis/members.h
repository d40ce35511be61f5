/* Which world ranks make up each communicator. Its events may come in any order. */
#ifndef ANALYSIS_MEMBERS_H
#define ANALYSIS_MEMBERS_H

#include "model/trace.h"
#include "util/table.h"

struct members {
	struct table processes, comms;
};

struct members members_new(void);
void members_add_process(struct members *members, const struct trace_process *process);
void members_add_comm(struct members *members, const struct trace_comm *event);

/*
 * The communicator's world ranks, as in "0-3,8" or "0-504:8", or NULL unless every one of its
 * ranks is known to be a different world rank. Ask only after the last event.
 */
const char *members_of(struct members *members, uint64_t id);

void members_free(struct members *members);

#endif
