/* A file that commbpf writes. Under sudo, all that touches it is done with the caller's rights. */
#ifndef FORMATS_OUTPUT_FILE_H
#define FORMATS_OUTPUT_FILE_H

#include <stdio.h>

#include "util/base.h"

struct output_file {
	FILE *stream;
	char *name;
	bool created, regular;
	char *buffer;
};

/*
 * `pattern` is a path in which %h is the host, "-" for stdout, or NULL for a new file named after
 * the host and the time. What the file already holds is kept until output_begin().
 */
bool output_open(struct output_file *output, const char *pattern, struct error *error);

bool output_begin(struct output_file *output, struct error *error);

/* Fails if anything written so far has not reached the file. */
bool output_flush(struct output_file *output, struct error *error);

/* A name that ends in .gz is compressed only now, since a gzip file cut short opens in few tools.
 */
bool output_finish(struct output_file *output, struct error *error);

/* For an output that never began: leaves the disk as it was. */
void output_abandon(struct output_file *output);

void output_free(struct output_file *output);

#endif
