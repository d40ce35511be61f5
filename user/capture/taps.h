/* A tap is one library in one process: its links, its losses and its decoder. */
#ifndef CAPTURE_TAPS_H
#define CAPTURE_TAPS_H

#include "capture/inventory.h"
#include "capture/probes.h"
#include "capture/uprobes.h"

enum tap_phase {
	TAP_NEW,
	TAP_ATTACHED, /* but recording nothing yet */
	TAP_LIVE,
	TAP_ENDING, /* its last records may still be in the ring */
	TAP_ENDED,  /* its number is free once its links have closed */
};

struct tap {
	enum tap_phase phase;
	uint32_t number;
	pid_t pid;
	struct library_use use;
	struct probes *probes;
	struct tap_state initial_state;
	int ring_to_install; /* a descriptor, or -1 */

	struct links links;
	int failure; /* the errno of the attach */

	struct source source;
	void *decoder;
	uint32_t lost_seen;
	int64_t latest_ns;

	struct trace_window window; /* the current one, on the monotonic clock */
	int64_t unprobed_from_ns;   /* or UNKNOWN */

	/* Records that showed no progress, and when the count began. */
	uint32_t futile;
	int64_t futile_since_ns;
	bool steps_dropped;
};

struct tap_state *tap_state(const struct tap *tap);

/* Takes a pointer to a pointer to the tap, and can run on any thread. */
void tap_attach(void *argument);

void tap_start(struct tap *tap);

/* Tells the trace of the attach, once it has been told of the process. */
void tap_announce(const struct tap *tap);

void tap_decode(struct tap *tap, const struct record_header *record, size_t bytes);
void tap_tick(struct tap *tap, int64_t now_ns);

/* Stops the records at once, which removing the probes does not. */
void tap_mute(struct tap *tap);

/* Mutes it, and begins to remove the probes. */
void tap_stop(struct tap *tap, const char *reason);

/* Delivers the spans that are still open, once the ring has been drained. */
void tap_end(struct tap *tap, int64_t time_ns);

void tap_free(struct tap *tap);

#endif
