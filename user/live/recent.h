/* The calls of the last few seconds, beside the time in which probes were live to see them. */
#ifndef LIVE_RECENT_H
#define LIVE_RECENT_H

#include "analysis/summary.h"
#include "live/roster.h"

/* A second or more, between two reports of a library's cost. */
struct slice {
	int64_t length_ns, live_ns, cost_ns;
	VECTOR(struct summary_row) rows; /* by op, size of the communicator and class of size */
};

struct recent {
	const struct roster *roster;
	struct table pasts;
};

struct recent recent_new(const struct roster *roster);

/* A sink's function. */
void recent_add(void *context, struct event event);

/* The last ten seconds or so, but at least one slice. Free it with slice_free(). */
struct slice recent_sum(const struct recent *recent, uint32_t process, const char *lib);

/* Drops the processes that have ended. */
void recent_forget(struct recent *recent);

void recent_free(struct recent *recent);
void slice_free(struct slice *slice);

#endif
