/* What is open in one process. Gloo and PyTorch can be two files, whose decoders share this. */
#ifndef LIBS_GLOO_STATE_H
#define LIBS_GLOO_STATE_H

#include "libs/source.h"

/* In each table. A span that has to make room is written as partial. */
enum { GLOO_MOST_OPEN = 1 << 14 };

struct gloo_open {
	struct span span; /* it has no name while its op is not known */
	uint64_t work;	  /* 0 for a call that was not seen to be part of one */
	bool called;	  /* the work has called one of Gloo's collectives */
	int64_t tag;	  /* of that call, or UNKNOWN */
};

/* The first four hold a `struct gloo_open`. */
struct gloo_state {
	struct table queued;   /* by work */
	struct table running;  /* by thread */
	struct table posting;  /* sends and receives that have no work yet, by thread */
	struct table requests; /* and those that have one, by work */
	struct table groups;
	unsigned decoders;
	bool was_cut, has_warned;
};

/* Adds one, and writes any that had the same key as a launch, since its end was never seen. */
void gloo_keep(struct table *table, uint64_t key, struct gloo_open *open,
	       const struct source *source);

/* These write the span and free `open`. */
void gloo_close(struct gloo_open *open, const struct source *source, int64_t end_ns);
void gloo_close_as_launch(struct gloo_open *open, const struct source *source);

/* Says, once for a process, that a live object failed its checks. */
void gloo_warn_unread(struct gloo_state *state, const struct source *source, int64_t time_ns);

void gloo_cut_table(struct table *table, const struct source *source, struct cut cut);

#endif
