/* The ring buffers. All of a process's records go through one, so they arrive in order. */
#ifndef CAPTURE_RINGS_H
#define CAPTURE_RINGS_H

#include "tap.h"
#include "util/base.h"

typedef void record_handler(void *context, const struct record_header *record, size_t bytes);

struct rings {
	size_t count;
	int fds[MAX_RINGS];
	struct ring_buffer *readers[MAX_RINGS];
	int wakeups; /* readable once a probe has asked for the reader, until the next drain */
	record_handler *handle;
	void *context;
	size_t bytes_read; /* from the ring that is being read */
};

struct rings rings_new(record_handler *handle, void *context);

/* Sets errno if it fails. The rings must not move from then on. */
bool rings_add(struct rings *rings);

/* Handles all that the rings held when it was called. Returns false if more has come since. */
bool rings_drain(struct rings *rings);

void rings_free(struct rings *rings);

#endif
