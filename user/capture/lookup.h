/* Finds the source of some calls in one file, in a confined child that nobody has to wait for. */
#ifndef CAPTURE_LOOKUP_H
#define CAPTURE_LOOKUP_H

#include "capture/code_map.h"

/* What a lookup puts in its file's `known`. What was not found is "" or UNKNOWN. */
struct place {
	const char *symbol, *file;
	int64_t line;
	char text[];
};

typedef VECTOR(uint64_t) offset_list;

struct lookup {
	struct code_file *file; /* NULL if there is no lookup */
	offset_list offsets;
	pid_t child;
	struct answers *answers;
};

/* Takes over the offsets, which may repeat. The file is at `path` under the directory `root`. */
void lookup_start(struct lookup *lookup, struct code_file *file, int root, const char *path,
		  offset_list offsets);

/* Whether its child has ended. */
bool lookup_is_over(struct lookup *lookup);

/*
 * Gives each offset a place, and returns true, if all has been found or if less will do.
 * This alone works in a forked copy of the process that started it.
 */
bool lookup_take_answers(const struct lookup *lookup, bool even_if_partial);

/* Does not wait, since the child may be stuck in a file system. */
void lookup_kill(const struct lookup *lookup);

void lookup_free(struct lookup *lookup);

#endif
