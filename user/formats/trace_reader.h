/* Feeds stored traces to a sink. */
#ifndef FORMATS_TRACE_READER_H
#define FORMATS_TRACE_READER_H

#include <dirent.h>

#include "model/trace.h"
#include "util/base.h"

/*
 * A path is a file, a directory of .json and .json.gz files, or "-". Events come in the order
 * stored, without lanes or a process's libraries. Processes are numbered anew, so that those of
 * different traces stay apart.
 */
bool trace_read(char *const *paths, size_t count, struct sink sink, struct error *error);

/* Whether it is one that a directory stands for. A filter for scandir(). */
int trace_is_file_name(const struct dirent *entry);

#endif
