/* The files of an export. Nothing is touched until the first is begun. */
#ifndef FORMATS_EXPORT_OUTPUT_H
#define FORMATS_EXPORT_OUTPUT_H

#include <stdio.h>

#include "formats/json.h"
#include "formats/output_file.h"
#include "util/table.h"

struct export_output {
	const char *path; /* as given with -o */
	FILE *stream;	  /* of the file that has been begun, or NULL */
	size_t files;	  /* finished */

	struct output_file file;
	int failure; /* the errno of a write */
	yajl_gen row;
	struct table uses; /* of each name */
};

/* A name in the directory `path`. The stem may hold any text from a trace. */
struct export_name {
	char stem[160];
	const char *ending;
};

/* "HOST", `between` and "PID", after `prefix`. Unknown parts are "unknown". */
struct export_name export_name_of(const char *prefix, const char *host, const char *between,
				  int pid, const char *ending);

struct export_output export_output_new(const char *path);

/* Begins `path` itself. */
bool export_begin(struct export_output *output, struct error *error);

/* Begins a file within `path`. A name that this export has already used gains "~2", and so on. */
bool export_begin_in(struct export_output *output, struct export_name name, struct error *error);

/* One JSON object, on a line of its own. */
yajl_gen export_row_begin(struct export_output *output);
void export_row_finish(struct export_output *output);

/* Removes a new file that could not be written in full. */
bool export_finish(struct export_output *output, struct error *error);

void export_output_free(struct export_output *output);

#endif
