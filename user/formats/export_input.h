/*
 * Traces that have been read to their end, since what a span refers to may come after it. Only
 * processes, communicators and call sites are in memory.
 */
#ifndef FORMATS_EXPORT_INPUT_H
#define FORMATS_EXPORT_INPUT_H

#include "analysis/members.h"
#include "analysis/selection.h"
#include "formats/shelf.h"

/* What is not known is "" or UNKNOWN. */
struct export_process {
	const char *host;
	int pid, world_rank;
	int64_t clock;
};

struct export_comm {
	const char *name; /* or "" */
	int hosts;	  /* UNKNOWN unless all of its ranks were seen */
};

struct export_input {
	struct shelf shelf;
	struct selection selection;
	size_t starts, ends;
	uint64_t lost;
	bool truncated; /* a trace ended at its size limit */
	bool has_gaps;	/* that a budget left */

	struct members members;
	struct table epochs, clocks, host_counts, sites;
};

/* Call export_input_free() whatever this returns. */
bool export_input_read(struct export_input *input, char *const *paths, size_t count,
		       struct selection selection, struct error *error);

void export_input_free(struct export_input *input);

struct export_process export_process_of(const struct export_input *input, uint32_t process);
struct export_comm export_comm_of(struct export_input *input, const struct span *span);

/* NULL if the span has none, or the trace does not describe it. */
const struct trace_site *export_site_of(const struct export_input *input, const struct span *span);

/* Microseconds since 1970, or UNKNOWN. */
int64_t export_epoch_us(const struct export_input *input, int64_t clock, int64_t time_ns);

/* Whether --comm allows the span, going by its own `comm`. */
bool export_has_comm(struct export_input *input, const struct span *span);

/* Sets the error for an input in which nothing `wanted` is selected. */
bool export_fail_empty(const struct export_input *input, const char *wanted, struct error *error);

#endif
