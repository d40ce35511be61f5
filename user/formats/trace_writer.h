/* Streams a trace as JSON, one event to a line. A failure shows in the stream's error flag. */
#ifndef FORMATS_TRACE_WRITER_H
#define FORMATS_TRACE_WRITER_H

#include <stdio.h>

#include "formats/json.h"
#include "formats/lanes.h"
#include "model/trace.h"

struct trace_writer {
	FILE *out;
	FILE *preamble; /* for all that is not a span; `out` unless the caller changes it */
	struct lanes lanes;
	uint64_t spans;
	int64_t latest_ns; /* of all that was written */
};

struct trace_writer trace_writer_new(FILE *out);

/* A sink's function; `writer` is a `struct trace_writer`. The start comes first, the end last. */
void trace_writer_add(void *writer, struct event event);

/* Adds the keys of a state's `args` to an open object. */
void trace_put_state(yajl_gen json, const struct trace_state *state);

void trace_writer_free(struct trace_writer *writer);

#endif
