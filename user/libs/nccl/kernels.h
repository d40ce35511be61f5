/* The start and the end of a task's kernel on each channel, as the GPU stamped them. */
#ifndef LIBS_NCCL_KERNELS_H
#define LIBS_NCCL_KERNELS_H

#include "libs/source.h"
#include "nccl_records.h"
#include "util/vector.h"

struct nccl_kernel;

/* One task's kernels. */
struct nccl_run {
	VECTOR(struct nccl_kernel *) kernels;
	size_t stopped;
	int64_t floor_ns; /* it cannot have begun before this; or 0 */
	uint64_t comm;
	int32_t device;
	bool is_doubtful; /* a timestamp may be another task's */
};

struct nccl_kernels {
	struct source *source;
	struct table expected, running, clocks;
	struct table miscounted; /* communicators */
	bool has_warned;
};

struct nccl_kernels nccl_kernels_new(struct source *source);

/* Those that share a key are taken in order. The run must not move until it is forgotten. */
void nccl_kernels_expect(struct nccl_kernels *kernels, struct nccl_run *run,
			 const struct nccl_kernel_key *key);

/*
 * NCCL finds a timestamp by counting work, and up to 2.30 it leaves some out. From then on,
 * each that it reports for the communicator is of an earlier task.
 */
void nccl_kernels_note_miscount(struct nccl_kernels *kernels, uint64_t comm);

/* Returns the run that this has finished, or NULL. */
struct nccl_run *nccl_kernels_add(struct nccl_kernels *kernels,
				  const struct nccl_kernel_record *record);

static inline bool nccl_run_is_over(const struct nccl_run *run)
{
	return run->stopped == run->kernels.count;
}

/*
 * Gives the task its kernels' extent, and delivers their spans. Returns false, and does neither,
 * if none has begun or their times cannot be believed.
 */
bool nccl_kernels_time(struct nccl_kernels *kernels, const struct nccl_run *run, struct span *task,
		       struct cut cut);

void nccl_kernels_forget(struct nccl_kernels *kernels, struct nccl_run *run);

/* After all runs have been forgotten. */
void nccl_kernels_clear(struct nccl_kernels *kernels);
void nccl_kernels_free(struct nccl_kernels *kernels);

#endif
