#include "capture/sampling.h"

#include "capture/capture.h"
#include "target/memory.h"

enum {
	/* At about 2 microseconds each, this keeps reading under a tenth of a core. */
	READS_IN_A_MS = 48,
	/* The pause is this fraction of the time since anything began or ended. */
	QUIET_SHARE = 64,
};

int sampling_pass(struct targets *targets)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC), pause_ms = CAPTURE_TICK_MS, reads = 0;
	struct tap *tap;

	targets_for_each_tap(targets, tap) {
		const struct library_file *file = tap->use.file;

		if (tap->phase != TAP_LIVE || !tap_state(tap)->live || !file->library->sample ||
		    file->build->detail != DETAIL_PROXY)
			continue;

		struct memory memory = memory_of(tap->pid);
		struct sampled sampled = file->library->sample(tap->decoder, &memory);
		int64_t wanted_ms = (now_ns - sampled.changed_ns) / QUIET_SHARE / NS_PER_MS;

		/* After a rest its next start wakes the reader, so a busy process pays for none. */
		bool will_wake = wanted_ms > 0 && __atomic_exchange_n(&tap_state(tap)->wants_wakeup,
								      1, __ATOMIC_SEQ_CST);

		if (will_wake && !sampled.reads)
			continue;
		pause_ms = MIN(pause_ms, wanted_ms);
		reads += sampled.reads;
	}
	return MIN(MAX(pause_ms, 1 + reads / READS_IN_A_MS), CAPTURE_TICK_MS);
}
