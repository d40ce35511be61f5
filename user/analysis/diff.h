/* Compares the runs of two versions of a job. docs/ci.md gives the rules. */
#ifndef ANALYSIS_DIFF_H
#define ANALYSIS_DIFF_H

#include "analysis/diff_run.h"
#include "analysis/noise.h"

enum diff_side { DIFF_BASE, DIFF_NEW, DIFF_SIDES };

enum diff_verdict { DIFF_SAME, DIFF_CHANGED, DIFF_REGRESSION, DIFF_UNUSABLE };

/* What rows are matched by. Only a time's has a `timing`. */
struct diff_key {
	struct summary_kind kind;
	const char *members; /* or NULL */
};

enum change_kind {
	CHANGE_ADDED,
	CHANGE_REMOVED,
	CHANGE_REPLACED, /* the two keys differ */
	CHANGE_COUNT,
	CHANGE_SIZE,
	CHANGE_FAILED,
	CHANGE_UNFINISHED,
};

/* One kind of call on one side, over its runs. */
struct diff_usage {
	struct diff_key key;
	struct run_sample calls, share, failed, unfinished;
	struct run_sample size; /* the mean, in the runs that have one */
};

struct diff_change {
	enum change_kind kind;
	struct diff_usage sides[DIFF_SIDES];
};

enum time_outcome {
	TIME_SAME,
	TIME_FASTER,
	TIME_SLOWER,
	TIME_NOISY,   /* its interval reaches past --fail-on, and holds 0 */
	TIME_TOO_FEW, /* it has no interval */
};

struct diff_time {
	struct diff_key key;
	enum time_outcome outcome;
	double ns[DIFF_SIDES];
	double change, low, high; /* as fractions of the base */
};

static inline bool diff_time_is_unjudged(const struct diff_time *time)
{
	return time->outcome == TIME_NOISY || time->outcome == TIME_TOO_FEW;
}

struct diff {
	diff_runs runs[DIFF_SIDES];
	char *paths[DIFF_SIDES]; /* cleaned */
	double fail_on;		 /* a fraction */
	bool pattern_only;

	/* After diff_compare(): */
	enum diff_verdict verdict;
	bool exact; /* all runs are whole */
	VECTOR(struct diff_change) changes;
	VECTOR(struct diff_change) doubts; /* on one side only, but too rare to count as changes */
	VECTOR(struct diff_time) times;
	size_t regressions, unjudged;
	VECTOR(char *) notes;
};

/* Each side must have a run. */
void diff_compare(struct diff *diff);

/* Also frees the runs and the paths. */
void diff_free(struct diff *diff);

#endif
