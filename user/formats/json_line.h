/*
 * A short cut past yajl for a line as commbpf writes a span: `{"key":1,...,"args":{...}},\n` in
 * printable ASCII, with no escape, space, null or other container. For json_events.c.
 */
#ifndef FORMATS_JSON_LINE_H
#define FORMATS_JSON_LINE_H

#include "formats/json_fields.h"

/* The text is read in words, so it must be followed by this many zeros. */
enum { JSON_LINE_PADDING = 32 };

/* Sets the fields, and returns the line's length. Returns 0 for any other text. */
size_t json_line_read(struct json_index *index, const char *line);

#endif
