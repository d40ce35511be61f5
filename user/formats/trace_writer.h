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

/* For a merged trace. An `end` with no reason is that of an input that was cut short. */
void trace_write_input(const struct trace_writer *writer, size_t number,
		       const struct trace_end *end);

void trace_write_lane(const struct trace_writer *writer, uint32_t process, uint32_t tid,
		      const char *label);

/* Introduces a process of another tool's trace. `beside` is the one that it is about, or 0. */
void trace_write_profile(const struct trace_writer *writer, uint32_t process, uint32_t beside,
			 const char *label);

enum { TRACE_NUMBER_BYTES = 24 };

/* Faster than printf. Each needs that much room, writes no NUL, and returns the number's end. */
char *trace_put_integer(char *at, int64_t value);
char *trace_put_time(char *at, int64_t ns);

/* Adds the keys of a state's `args` to an open object. */
void trace_put_state(yajl_gen json, const struct trace_state *state);

void trace_writer_free(struct trace_writer *writer);

#endif
