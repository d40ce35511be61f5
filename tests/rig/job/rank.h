/* What the ranks do: load NCCL, join the communicator, run iterations. */
#ifndef JOB_RANK_H
#define JOB_RANK_H

#include <stdatomic.h>

#include "join.h"

/* Where the ranks wait for each other, and for the launcher if an option says so. */
enum gate { STARTED, LOADED, READY, DONE, GATES };

/* Memory shared by the launcher and the ranks. */
struct board {
	struct meeting meeting;
	atomic_int arrivals[GATES]; /* counts ranks */
	atomic_bool open[GATES];
};

/* Runs the ranks of one process. Exits if one fails or aborts. */
void run_process(const struct options *options, struct board *board, int process);

#endif
