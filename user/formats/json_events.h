/*
 * Finds the events in a file of Chrome's trace format, without holding more than one of them.
 * The file may be gzipped, laid out in any way, cut short, or hold several traces in a row.
 */
#ifndef FORMATS_JSON_EVENTS_H
#define FORMATS_JSON_EVENTS_H

#include "util/base.h"

enum {
	JSON_TEXT_BYTES = 1024, /* longer text is cut */
	JSON_KEY_BYTES = 24,
	JSON_DEEPEST = 64,
	JSON_LONGEST_TOKEN = 1 << 20,
};

enum json_type { JSON_ABSENT, JSON_NUMBER, JSON_STRING, JSON_TRUE, JSON_FALSE, JSON_CONTAINER };

/* A key that the consumer wants, and its value in the current event. null counts as absent. */
struct json_field {
	const char *key;
	bool in_args;
	const char *within; /* the key in `args` of the object that holds it, or NULL */

	enum json_type type;
	char text[JSON_TEXT_BYTES]; /* of a number or a string, cleaned */
};

struct json_consumer {
	struct json_field *fields;
	size_t field_count;
	void *context;
	bool (*on_event)(void *context, struct error *error);
	/* After each top-level value. `whole` is false if the file ends inside it. */
	bool (*on_trace_end)(void *context, bool whole, struct error *error);
};

/* Closes `fd`. An error does not name the file. */
bool json_read_events(int fd, const struct json_consumer *consumer, struct error *error);

/* Another shape of file: an object that has one array of rows among its plain values. */
struct json_outline {
	const char *rows_key;
	struct json_field *fields; /* of the object itself; they keep their values */
	size_t field_count;
};

/* The same, but the rows count as events too, and an empty file as one that was cut short. */
bool json_read_rows(int fd, const struct json_consumer *consumer,
		    const struct json_outline *outline, struct error *error);

#endif
