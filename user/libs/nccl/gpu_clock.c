/*
 * NCCL polls for timestamps, so the promptest sighting is only microseconds late, and it sets the
 * offset. The other bound is tight only if a kernel has lately begun as soon as it was launched.
 */
#include "libs/nccl/gpu_clock.h"

#include <stdlib.h>

#include "util/base.h"

/* The two crystals are taken to differ by at most one part in this many. */
enum { DRIFT_PARTS = 10000 };

/* Some GPUs' timers advance a microsecond at a time. */
enum { TICK_NS = 2000 };

static int64_t drift_since(const struct offset_bound *bound, int64_t gpu_ns)
{
	return llabs(gpu_ns - bound->gpu_ns) / DRIFT_PARTS;
}

static int64_t least_offset(const struct gpu_clock *clock, int64_t gpu_ns)
{
	return clock->least.offset_ns - drift_since(&clock->least, gpu_ns);
}

int64_t gpu_clock_offset(const struct gpu_clock *clock, int64_t gpu_ns)
{
	return clock->most.offset_ns + drift_since(&clock->most, gpu_ns);
}

void gpu_clock_note_seen(struct gpu_clock *clock, int64_t gpu_ns, int64_t host_ns)
{
	if (!clock->most.is_known || host_ns - gpu_ns < gpu_clock_offset(clock, gpu_ns))
		clock->most = (struct offset_bound){ host_ns - gpu_ns, gpu_ns, true };
	/* The timer has been set forward. */
	if (least_offset(clock, gpu_ns) > gpu_clock_offset(clock, gpu_ns))
		clock->least.is_known = false;
}

bool gpu_clock_note_floor(struct gpu_clock *clock, int64_t gpu_ns, int64_t host_ns)
{
	int64_t offset_ns = host_ns - gpu_ns - TICK_NS;

	if (clock->most.is_known && offset_ns > gpu_clock_offset(clock, gpu_ns))
		return false;
	if (!clock->least.is_known || offset_ns > least_offset(clock, gpu_ns))
		clock->least = (struct offset_bound){ offset_ns, gpu_ns, true };
	return true;
}

int64_t gpu_clock_error(const struct gpu_clock *clock, int64_t gpu_ns)
{
	return clock->least.is_known
		       ? MAX(gpu_clock_offset(clock, gpu_ns) - least_offset(clock, gpu_ns), 0)
		       : -1;
}
