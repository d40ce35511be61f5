/* Fits an offset that changes steadily with time between hard bounds. For ledger_clocks.c. */
#ifndef ANALYSIS_LEDGER_LINE_H
#define ANALYSIS_LEDGER_LINE_H

#include "util/vector.h"

struct point {
	double time_ns, offset_ns;
};

typedef VECTOR(struct point) points;

struct line_evidence {
	points at_least, at_most; /* which must hold */
	points about;		  /* which are noisy, and may be biased */
	double from_ns, until_ns; /* where the line will be used */
};

struct line {
	double offset_ns, slope; /* the best estimate */

	/* At `from_ns` and at `until_ns`, how far below and above it the truth can be. */
	double below_ns[2], above_ns[2];
	double error_ns; /* the largest of those */
};

/* False if the bounds are too few, or contradict each other. Reorders and drops the points. */
bool line_fit(struct line_evidence *evidence, struct line *line);

#endif
