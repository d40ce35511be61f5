/* Feeds stored traces to a sink. */
#ifndef FORMATS_TRACE_READER_H
#define FORMATS_TRACE_READER_H

#include <dirent.h>

#include "formats/json_copy.h"
#include "model/trace.h"

/*
 * A path is a file, a directory of .json and .json.gz files, or "-". Events come in the order
 * stored, without lanes or a process's libraries. Processes are numbered anew, so that those of
 * different traces stay apart. A merged trace has a start, an end and a clock for each input.
 */
bool trace_read(char *const *paths, size_t count, struct sink sink, struct error *error);

/* For a sink that also wants the text of every event, even an unknown one. They get its context. */
struct trace_copier {
	struct json_copy *copy;
	void (*on_event)(void *context);
	void (*on_trace_end)(void *context, uint32_t clock);
};

bool trace_read_copying(char *const *paths, size_t count, struct sink sink,
			const struct trace_copier *copier, struct error *error);

/* Whether it is one that a directory stands for. A filter for scandir(). */
int trace_is_file_name(const struct dirent *entry);

#endif
