/* Finds the runs on one side of a diff. */
#ifndef FORMATS_DIFF_INPUT_H
#define FORMATS_DIFF_INPUT_H

#include "analysis/diff_run.h"

/*
 * `path` is a trace, a summary, "-" or a directory. There, each file is a run, and so is each
 * subdirectory and each set of traces that hold parts of one communicator. It adds at least one
 * run, though that may have a problem.
 */
bool diff_read_side(const char *path, const struct selection *selection, diff_runs *runs,
		    struct error *error);

/* Whether what is left out of one side is also left out of the other. */
bool diff_check_selections(const diff_runs *base, const diff_runs *new, struct error *error);

#endif
