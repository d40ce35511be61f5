/* Spans and log lines, kept in a temporary file so that they take no heap until they are wanted. */
#ifndef FORMATS_SHELF_H
#define FORMATS_SHELF_H

#include <stdio.h>

#include "model/trace.h"
#include "util/base.h"

/* A zeroed one can be freed. */
struct shelf {
	FILE *file;
	int failure; /* the errno of the first write that failed */
	const char *mapped;
	size_t bytes;
};

/* Its text holds until the shelf is freed. */
struct shelved {
	enum event_kind kind;
	union {
		struct span span;
		struct trace_log log;
	};
};

bool shelf_open(struct shelf *shelf, struct error *error);
void shelf_put_span(struct shelf *shelf, const struct span *span);
void shelf_put_log(struct shelf *shelf, const struct trace_log *log);

/* Ends the writing, and says whether all of it succeeded. */
bool shelf_seal(struct shelf *shelf, struct error *error);

/* Reads the item at `*position`, the first being at 0, and moves that on. False at the end. */
bool shelf_next(const struct shelf *shelf, size_t *position, struct shelved *item);

void shelf_free(struct shelf *shelf);

#endif
