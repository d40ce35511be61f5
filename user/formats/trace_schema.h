/* The names in a stored trace, for its writer and its reader. See docs/formats.md. */
#ifndef FORMATS_TRACE_SCHEMA_H
#define FORMATS_TRACE_SCHEMA_H

#include "model/trace.h"

enum { TRACE_FORMAT = 1 };

/* Small enough that a time and a duration can be added. */
#define LONGEST_NS (INT64_MAX / 2)

/* Every JSON reader holds this exactly. */
#define TRACE_MOST_COUNT (UINT64_C(1) << 53)

#define TRACE_PREFIX "commbpf."
#define TRACE_START "commbpf.start"
#define TRACE_PROCESS "commbpf.process"
#define TRACE_ATTACH "commbpf.attach"
#define TRACE_WARNING "commbpf.warning"
#define TRACE_COMM "commbpf.comm"
#define TRACE_SITE "commbpf.site"
#define TRACE_STATE "commbpf.state"
#define TRACE_WINDOW "commbpf.window"
#define TRACE_COST "commbpf.cost"
#define TRACE_END "commbpf.end"
#define TRACE_INPUT "commbpf.input"
#define TRACE_PROFILE "commbpf.profile"
#define LOG_CATEGORY "log"

enum encoding { AS_INTEGER, AS_HEX_STRING, AS_MICROSECONDS };

struct number_key {
	const char *name;
	enum encoding encoding;
};

extern const char *const category_names[SPAN_CATEGORIES];
extern const struct number_key number_keys[SPAN_NUMBERS];
enum { SPAN_FLAGS = 9 };

/* A key that is written only if it is true. */
extern const struct flag_key {
	const char *name;
	size_t offset; /* of a bool in a span */
} flag_keys[SPAN_FLAGS];

extern const char *const word_keys[SPAN_WORDS];

enum { STATE_NUMBERS = 13, STATE_TEXTS = 7 };

/* A member of a `struct trace_state`: an int64_t, or an array of characters. */
extern const struct state_key {
	const char *name;
	size_t offset, bytes;
} state_number_keys[STATE_NUMBERS], state_text_keys[STATE_TEXTS];

#define LAUNCHED_BY_OP "launched_by_op"

#endif
