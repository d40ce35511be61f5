/* A tap is one library in one process: its link, its losses and its decoder. */
#ifndef CAPTURE_TAPS_H
#define CAPTURE_TAPS_H

#include "capture/discovery.h"
#include "capture/probes.h"

struct tap {
	uint32_t number;
	pid_t pid;
	const struct library_file *file;
	const struct probes *probes;
	uint32_t ring;
	int ring_fd;

	int link;    /* -1 unless attached */
	int failure; /* the errno of the attach */

	struct source source;
	void *decoder;
	uint32_t lost_seen;
	int64_t latest_ns;
};

struct tap_state *tap_state(const struct tap *tap);

/* These two take a `struct tap` and can run on any thread. */
void tap_attach(void *argument);
void tap_detach(void *argument);

/* The tap must not move from here on. */
void tap_start(struct tap *tap);
void tap_decode(struct tap *tap, const struct record_header *record, size_t bytes);
void tap_tick(struct tap *tap, int64_t now_ns);

/* Stops the records at once, which detaching does not. */
void tap_mute(struct tap *tap);

/* Delivers the spans that are still open, once the ring has been drained. */
void tap_end(struct tap *tap, int64_t time_ns);
void tap_free(struct tap *tap);

#endif
