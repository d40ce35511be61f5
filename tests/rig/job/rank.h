/* What one rank does: load NCCL, join the communicator, run iterations. */
#ifndef JOB_RANK_H
#define JOB_RANK_H

#include <stdatomic.h>

#include "nccl.h"

/* Memory shared by the launcher and the ranks. */
struct board {
	struct unique_id id;
	atomic_int id_published;
	atomic_int arrivals; /* ranks that have reached a gate, summed over gates */
	atomic_int gates_open;
};

/* Exits if the rank fails or aborts. */
void run_rank(const struct options *options, struct board *board, int rank);

#endif
