/* A file that commbpf writes. Under sudo, all that touches it is done with the caller's rights. */
#ifndef FORMATS_OUTPUT_FILE_H
#define FORMATS_OUTPUT_FILE_H

#include <stdio.h>

#include "util/base.h"

struct output_file {
	char *name; /* NULL until opened */
	int fd;
	bool created, regular;
};

/*
 * `pattern` is a path in which %h is the host, "-" for stdout, or NULL for a new file named after
 * the host and the time. What the file already holds is kept until output_begin(). If `numbered`,
 * the file is a new one, with the first free number before ".json".
 */
bool output_open(struct output_file *output, const char *pattern, bool numbered,
		 struct error *error);

/* Makes the directory `pattern`, unless it exists. Its parent must. */
bool output_make_directory(const char *pattern, struct error *error);

bool output_begin(const struct output_file *output, struct error *error);

/* Sets the error for a write that failed with this errno. */
bool output_fail(const struct output_file *output, int cause, struct error *error);

/* Compresses a .gz only now, since a gzip file that is cut short opens in few tools. */
bool output_finish(struct output_file *output, struct error *error);

/* For an output that never began: leaves the disk as it was. */
void output_abandon(const struct output_file *output);

void output_free(struct output_file *output);

/* For a file that is written in one go: opens and begins it, or returns NULL. */
FILE *output_open_stream(struct output_file *output, const char *pattern, struct error *error);

/* Finishes and frees it. */
bool output_close_stream(struct output_file *output, FILE *stream, struct error *error);

#endif
