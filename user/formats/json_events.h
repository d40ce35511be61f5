/*
 * Finds the events in a file of Chrome's trace format, without holding more than one of them.
 * The file may be gzipped, laid out in any way, cut short, or hold several traces in a row.
 */
#ifndef FORMATS_JSON_EVENTS_H
#define FORMATS_JSON_EVENTS_H

#include "formats/json_fields.h"

enum { JSON_DEEPEST = 64, JSON_LONGEST_TOKEN = 1 << 20 };

struct json_consumer {
	struct json_field *fields;
	size_t field_count;
	void *context;
	bool (*on_event)(void *context, struct error *error);
	/* After each top-level value. `whole` is false if the file ends inside it. */
	bool (*on_trace_end)(void *context, bool whole, struct error *error);
	/* For another shape of file: this array's rows are events too, and an empty file is cut
	 * short. */
	const char *rows_key;
	struct json_copy *copy; /* gets each event, unless it is NULL */
};

/* Closes `fd`. An error does not name the file. */
bool json_read_events(int fd, const struct json_consumer *consumer, struct error *error);

#endif
