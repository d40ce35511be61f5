/* One run of a job as `commbpf diff` sees it: what `report --json` holds. */
#ifndef ANALYSIS_DIFF_RUN_H
#define ANALYSIS_DIFF_RUN_H

#include "analysis/summary.h"

/* The members mean what those of `struct summary_row` and `struct variation` do. */
struct diff_row {
	struct summary_kind kind;
	char *members; /* or NULL */
	double calls, unfinished, failed, timed;
	long double bytes;
	uint64_t sizes_hash; /* 0 if all sizes are equal, or if not known */
	double edge_calls, edge_bytes;
	double time_ns, deviation_ns;
	double batches, steady_ns, error_ns;
};

struct diff_run {
	char *name;    /* cleaned */
	char *problem; /* why it cannot be used, or NULL */
	bool whole;
	bool early; /* a summary from before `diff`, which has nothing of `struct variation` */
	double warnings;
	double gaps;		    /* that a budget left */
	struct selection selection; /* that it was made with; it owns `comm` */
	VECTOR(struct diff_row) rows;
};

typedef VECTOR(struct diff_run) diff_runs;

/* Keeps only the first problem. */
PRINTF_LIKE(2) void diff_run_reject(struct diff_run *run, const char *format, ...);

double diff_run_calls(const struct diff_run *run);

void diff_run_free(struct diff_run *run);
void diff_runs_free(diff_runs *runs);

/* Returns new memory, cleaned. */
PRINTF_LIKE(1) char *diff_format(const char *format, ...);

#endif
