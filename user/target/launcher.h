/* What a process's launcher told it. */
#ifndef TARGET_LAUNCHER_H
#define TARGET_LAUNCHER_H

#include "target/process.h"

struct launch {
	int world_rank;	    /* or UNKNOWN */
	uint64_t job;	    /* a hash that all of the job's processes share, on every node; or 0 */
	int world_size;	    /* or UNKNOWN */
	uint32_t slurm_job; /* or 0 */
	char pod[254];	    /* its name in Kubernetes, or "" */
};

struct launch launcher_describe(const struct process *process);
struct launch launcher_parse(FILE *environment, bool has_own_hostname);

#endif
