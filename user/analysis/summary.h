/* Totals and percentiles of a trace's tasks. Its memory does not grow with their number. */
#ifndef ANALYSIS_SUMMARY_H
#define ANALYSIS_SUMMARY_H

#include "analysis/alignment.h"
#include "analysis/callers.h"
#include "analysis/costs.h"
#include "analysis/histogram.h"
#include "analysis/members.h"
#include "analysis/run_extent.h"
#include "analysis/selection.h"
#include "analysis/shares.h"
#include "analysis/variation.h"
#include "analysis/warmup.h"
#include "model/lexicon.h"
#include "util/vector.h"

/* The size class of a task that carries nothing. */
#define SIZE_CLASS_EMPTY (-2)

/* What the tasks of a row have in common. What is not known is "" or UNKNOWN. */
struct summary_kind {
	char words[SPAN_WORDS][WORD_BYTES];
	int64_t nranks, size_class, channels;
};

/* The order in which rows are shown. Members may be NULL. */
int summary_kind_compare(const struct summary_kind *a, const char *a_members,
			 const struct summary_kind *b, const char *b_members);

struct summary_row {
	struct summary_kind kind;
	const char *members; /* or NULL */
	uint64_t calls, unfinished, partial, failed, at_most;
	long double bytes;
	struct variation variation;
	double scale; /* from what a budget's windows saw to all of the time */

	/* Only of the tasks whose whole execution was seen: */
	struct histogram durations;
	long double moved_bytes, moving_ns; /* the bytes are nccl-tests' size */
	long double doubtful_ns;	    /* how much of moving_ns may be waiting */
	bool lower_bound;		    /* that is over a tenth of it */
};

int64_t summary_size_class(const struct span *task);

/* Adds the duration and the bandwidth of a task whose whole execution was seen. */
void summary_row_time(struct summary_row *row, const struct span *task);

/* Adds all but the variation. */
void summary_row_merge(struct summary_row *into, const struct summary_row *from);

/* What a library says of its own spans. */
struct summary_note {
	char lib[WORD_BYTES];
	struct error text;
	bool has_rows;
	uint64_t untimed; /* its tasks of which only the start was seen */
};

struct summary {
	/* Results, which hold after summary_finish(): */
	VECTOR(struct summary_row) rows; /* in the order to show them */
	bool complete;			 /* every trace has its end */
	uint64_t lost, lost_by_cause[LOSSES];
	int64_t duration_ns; /* of the longest trace that has its end */
	size_t processes;
	enum detail detail; /* the least among the traces */
	enum detail most_detail;
	uint64_t launch_only;	     /* such tasks of libraries that have no note */
	uint64_t calls, stray_ops;   /* API calls; proxy ops whose task was not seen */
	size_t calls_only, runaways; /* attaches that saw only calls; probes that were removed */
	size_t late;		     /* attaches that may have missed calls */
	int64_t longest_gap_ns;
	VECTOR(struct summary_note) notes;
	struct alignment alignment;
	struct shares shares;
	struct costs costs;
	struct callers callers;
	size_t warnings;
	struct error first_warning;
	bool truncated; /* a trace ended at its size limit */
	struct run_extent extent;

	struct selection selection;
	struct warmup warmup;
	struct members members;
	uint64_t captured, replays;
	struct table graph_users, gpu_timers; /* sets of processes */

	uint32_t started_clock; /* of the latest start */
	bool has_undated;
	struct lexicon lexicon;
	struct table by_comm;
	size_t starts, ends;
};

struct summary summary_new(struct selection selection);

/* A sink's function; `context` is a `struct summary`. */
void summary_add(void *context, struct event event);

void summary_finish(struct summary *summary);
void summary_free(struct summary *summary);

/* A CUDA graph's replay runs no code of the library unless it has proxy ops or GPU time. */
bool summary_may_lack_replays(const struct summary *summary);

/* After the last event: whether its selection has the communicator. */
bool summary_has_comm(struct summary *summary, uint64_t comm);

/* In decimal GB/s, as nccl-tests defines them. */
struct bandwidth {
	double algorithm, bus;
};

/* Returns false if the row has no time or no size to work them out from. */
bool summary_bandwidth(const struct summary_row *row, struct bandwidth *bandwidth);

#endif
