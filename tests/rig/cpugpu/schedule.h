/* Turns one work item into the flows that carry out a channel's share of it. */
#ifndef CPUGPU_SCHEDULE_H
#define CPUGPU_SCHEDULE_H

#include "flow.h"

struct channel {
	void *comm;  /* ncclKernelComm */
	void *state; /* ncclDevChannel */
	unsigned id;
	struct flow *flows; /* these run concurrently */
};

/* `func_table` is libnccl's ncclDevFuncRowToId. */
void schedule_init(int nccl_version, const int *func_table, size_t rows);

void schedule_collective(struct channel *channel, const void *work, int func_id);
void schedule_p2p(struct channel *channel, const void *work);

#endif
