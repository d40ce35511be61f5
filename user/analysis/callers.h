/* The places in a program from which it calls its libraries, and the time that each costs. */
#ifndef ANALYSIS_CALLERS_H
#define ANALYSIS_CALLERS_H

#include "analysis/members.h"
#include "analysis/selection.h"

enum { CALLER_NAME_BYTES = 48 };

struct caller {
	char lib[WORD_BYTES], function[CALLER_NAME_BYTES];
	const struct trace_site *site;
	uint64_t calls, timed; /* summed over ranks */
	long double time_ns;
};

struct callers {
	VECTOR(struct caller) rows; /* after callers_finish(), by time and then by calls */
	struct table sites, tallies;
};

struct callers callers_new(void);
void callers_add_site(struct callers *callers, const struct trace_site *site);
void callers_add_span(struct callers *callers, const struct selection *selection,
		      const struct span *span);
void callers_finish(struct callers *callers, const struct selection *selection,
		    struct members *members);
void callers_free(struct callers *callers);

#endif
