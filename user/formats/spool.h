/* A stream that never blocks: a thread passes what is written on to a descriptor. */
#ifndef FORMATS_SPOOL_H
#define FORMATS_SPOOL_H

#include <stdio.h>

#include "util/base.h"

struct spool;

struct spool_state {
	uint64_t accepted, written; /* bytes */
	int failure; /* the errno of the first failed write. Nothing is written after it. */
};

/* `fd` stays the caller's. */
struct spool *spool_new(int fd);

FILE *spool_stream(const struct spool *spool);

/* The bytes given to the stream so far. This is cheap. */
uint64_t spool_position(const struct spool *spool);

/* Flushes the stream, then waits at most this long for all of it to be written. */
struct spool_state spool_flush(struct spool *spool, int timeout_ms);

/* If a write is still blocked, its thread and the spool are left to the end of the process. */
void spool_free(struct spool *spool);

#endif
