/* A tap is one library in one process: its links, its losses and its decoder. */
#ifndef CAPTURE_TAPS_H
#define CAPTURE_TAPS_H

#include <pthread.h>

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
	int ring_to_install, alarm_to_install; /* descriptors, or -1 */

	pthread_mutex_t lock; /* for ending a window, which the guard does too */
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

	/* Under a budget, a live tap is between windows for some of the time. */
	_Atomic int64_t cut_off_ns; /* when the last ended, or 0 within one */
	bool starts_in_gap;
	bool is_resting; /* its probes have gone, and their last records have been decoded */
	int64_t spent_at_edge_ns; /* when it was cut off, or else when it came to rest */
	int64_t opening_waste_ns, closing_waste_ns; /* what the last window cost while muted */
	int64_t charged_ns;

	/* The totals that the trace has been told of, until when, and the time live since. */
	struct trace_cost reported;
};

typedef VECTOR(struct tap *) tap_list;

struct tap_state *tap_state(const struct tap *tap);

/* Takes a pointer to a pointer to the tap, and can run on any thread. */
void tap_attach(void *argument);

void tap_start(struct tap *tap);

/* Tells the trace of the attach, once it has been told of the process. */
void tap_announce(const struct tap *tap);

void tap_decode(struct tap *tap, const struct record_header *record, size_t bytes);
void tap_tick(struct tap *tap, int64_t now_ns);

/* All that it has cost its process. */
int64_t tap_spent_ns(const struct tap *tap);

/* Tells the trace of that, about once a second. */
void tap_report_cost(struct tap *tap, int64_t now_ns);

/* A budget's cycle. The probes raise the alarm after this much more. */
void tap_allow(struct tap *tap, int64_t more_ns);
/* Ends the window and begins to remove the probes. It can run on any thread. */
void tap_cut_off(struct tap *tap);
/* Delivers the window and its open spans, once the probes have gone and the ring is drained. */
void tap_rest(struct tap *tap);
/* Is called as tap_attach() is. */
void tap_replace_probes(void *argument);
void tap_resume(struct tap *tap);

/* Stops the records at once, which removing the probes does not. */
void tap_mute(struct tap *tap);

/* Mutes it, and begins to remove the probes. */
void tap_stop(struct tap *tap, const char *reason);

/* Delivers the spans that are still open, once the ring has been drained. */
void tap_end(struct tap *tap, int64_t time_ns);

void tap_free(struct tap *tap);

#endif
