/* The keys that a reader of events wants, and their values. */
#ifndef FORMATS_JSON_FIELDS_H
#define FORMATS_JSON_FIELDS_H

#include "formats/json_copy.h"
#include "util/table.h"

enum {
	JSON_TEXT_BYTES = 1024, /* longer text is cut */
	JSON_KEY_BYTES = 24,
	JSON_RECENT_BITS = 10,
};

enum json_type { JSON_ABSENT, JSON_NUMBER, JSON_STRING, JSON_TRUE, JSON_FALSE, JSON_CONTAINER };

/* The wrapper is the object that holds `traceEvents`. Its values last until the file's end. */
enum json_place { JSON_IN_EVENT, JSON_IN_ARGS, JSON_IN_WRAPPER };

/* A key, and its value in the current event. null counts as absent. */
struct json_field {
	const char *key;
	enum json_place place;
	const char *within; /* the key there of the object that holds it, or NULL */

	enum json_type type;
	struct json_member member;  /* of a scalar, in the event's copy */
	char text[JSON_TEXT_BYTES]; /* of a number or a string, cleaned */
};

/* "" unless it is a string. */
static inline const char *json_to_text(const struct json_field *field)
{
	return field->type == JSON_STRING ? field->text : "";
}

/* These return false unless it is a number that fits. The second reads microseconds. */
bool json_to_integer(const struct json_field *field, int64_t *value);
bool json_to_ns(const struct json_field *field, int64_t *ns);

/* A key that json_line.c has met, as it stands in a line. */
struct json_recent {
	uint64_t words[2], masks[2];
	size_t bytes; /* with its quotes and colon; 0 if this is unused */
	bool in_args;
	struct json_field *field; /* or NULL */
	struct json_recent *next; /* the one that came after it last time, or NULL */
};

struct json_index {
	struct table by_key;
	VECTOR(struct json_field *) present;
	struct json_recent line_start, recent[1 << JSON_RECENT_BITS];
};

/* Makes all of the fields absent. */
struct json_index *json_index_new(struct json_field *fields, size_t count);
void json_index_free(struct json_index *index);

/* `within` is the hash of the enclosing key, or 0. Returns NULL if the key is not wanted. */
struct json_field *json_index_find(const struct json_index *index, const char *name, size_t length,
				   enum json_place place, uint64_t within);

static inline void json_index_set(struct json_index *index, struct json_field *field,
				  enum json_type type)
{
	if (field->type == JSON_ABSENT && field->place != JSON_IN_WRAPPER)
		vector_push(&index->present, field);
	field->type = type;
}

/* For the next event. */
static inline void json_index_clear(struct json_index *index)
{
	for (size_t i = 0; i < index->present.count; i++)
		index->present.items[i]->type = JSON_ABSENT;
	index->present.count = 0;
}

#endif
