/* The most recent text of a stream, in pieces that are dropped as they age. */
#ifndef FORMATS_HISTORY_H
#define FORMATS_HISTORY_H

#include <stdio.h>
#include <sys/queue.h>

#include "util/base.h"

struct history {
	int64_t length_ns;
	int64_t from_ns; /* it has all that was written since then */
	bool shortened;	 /* for want of room */

	FILE *stream;
	uint64_t bytes;
	STAILQ_HEAD(, piece) pieces;
	struct piece *undated; /* the first such */
};

/* The history must not move from then on. */
void history_open(struct history *history, int64_t length_ns);

/* Dates all that was written since the last call. Call it only between lines. */
void history_advance(struct history *history, int64_t now_ns, uint64_t most_bytes);

/* Empties the history into `out`. */
void history_move(struct history *history, FILE *out);

void history_free(struct history *history);

#endif
