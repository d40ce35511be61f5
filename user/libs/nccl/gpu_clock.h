/* Bounds the offset from one GPU's timer to the host's clock, with no call into CUDA. */
#ifndef LIBS_NCCL_GPU_CLOCK_H
#define LIBS_NCCL_GPU_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

struct offset_bound {
	int64_t offset_ns, gpu_ns; /* it held at that time, and loosens with the distance from it */
	bool is_known;
};

/* A zeroed one knows nothing. */
struct gpu_clock {
	struct offset_bound most, least;
};

/* The host had seen the timestamp by `host_ns`. */
void gpu_clock_note_seen(struct gpu_clock *clock, int64_t gpu_ns, int64_t host_ns);

/* It cannot have been written before `host_ns`. Returns false if what was seen rules that out. */
bool gpu_clock_note_floor(struct gpu_clock *clock, int64_t gpu_ns, int64_t host_ns);

/* Once one has been seen: add this to a timestamp for the latest that it can have been written. */
int64_t gpu_clock_offset(const struct gpu_clock *clock, int64_t gpu_ns);

/* How much earlier than that it can have been, or -1. */
int64_t gpu_clock_error(const struct gpu_clock *clock, int64_t gpu_ns);

#endif
