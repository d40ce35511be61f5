/* The events that a trace's recent past needs besides its spans, kept for each process. */
#ifndef FORMATS_PREAMBLE_H
#define FORMATS_PREAMBLE_H

#include <stdio.h>

#include "model/trace.h"
#include "util/table.h"

struct preamble {
	struct table parts; /* by process; 0 is the trace itself */
};

struct preamble preamble_new(void);

/* Takes note of the event, and returns the stream to which it or its lane's name should go. */
FILE *preamble_stream(struct preamble *preamble, struct event event);

uint64_t preamble_bytes(const struct preamble *preamble);

/* Drops the processes that had ended by `from_ns`. Returns the size of what is left. */
uint64_t preamble_trim(struct preamble *preamble, int64_t from_ns, int64_t now_ns);

void preamble_print(const struct preamble *preamble, FILE *out);
void preamble_free(struct preamble *preamble);

#endif
