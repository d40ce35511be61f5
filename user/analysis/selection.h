/* The part of a trace that --from, --until, --comm and --skip ask for. */
#ifndef ANALYSIS_SELECTION_H
#define ANALYSIS_SELECTION_H

#include <stddef.h>

#include "model/span.h"

struct selection {
	int64_t from_ns, until_ns;
	const char *comm; /* an id or a list of members; NULL for all */
	size_t skip;	  /* calls of warm-up; only a summary's rows leave them out */
};

#define SELECT_ALL ((struct selection){ .from_ns = 0, .until_ns = INT64_MAX })

/* A span is selected by its start, so that windows which adjoin count it once. */
bool selection_has_span(const struct selection *selection, const struct span *span);

/* `members` may be NULL. */
bool selection_has_comm(const struct selection *selection, uint64_t comm, const char *members);

#endif
