/* One JSON object as compact text, in which members can be replaced. */
#ifndef FORMATS_JSON_COPY_H
#define FORMATS_JSON_COPY_H

#include <stdio.h>

#include "util/vector.h"

typedef VECTOR(char) json_bytes;

/* Where `"key":value` lies in the text. */
struct json_member {
	size_t from, until;
};

struct json_edit {
	struct json_member member;
	size_t from, until; /* in `replacements` */
};

/* A zeroed one is empty. */
struct json_copy {
	json_bytes text, replacements, line;
	VECTOR(struct json_edit) edits;
};

/* Empties it, for the next object. */
void json_copy_restart(struct json_copy *copy);

/* Each of these adds the comma that is due, and returns where its token begins. */
size_t json_copy_token(struct json_copy *copy, const char *token, size_t length);
size_t json_copy_string(struct json_copy *copy, const char *text, size_t length);

/* `members` takes its place, and may be several or "". Edit a member only once. */
void json_copy_replace(struct json_copy *copy, struct json_member member, const char *members);

/* With the edits, and with ",\n" after it. */
void json_copy_print(struct json_copy *copy, FILE *out);

void json_copy_free(struct json_copy *copy);

#endif
