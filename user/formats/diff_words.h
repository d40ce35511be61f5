/* The wording that all of a diff's outputs share. It is plain text, which each escapes. */
#ifndef FORMATS_DIFF_WORDS_H
#define FORMATS_DIFF_WORDS_H

#include "analysis/diff.h"
#include "formats/grid.h"

/* Returned by value, so that several can be used in one printf. */
struct phrase {
	char text[2048];
};

extern const char *const diff_side_names[DIFF_SIDES];
extern const char *const diff_verdict_names[];

/* "regression: 1 time is worse by more than 10%" */
struct phrase diff_headline(const struct diff *diff);

/* "base/: 5 runs, 120 calls" */
struct phrase diff_side_phrase(const struct diff *diff, enum diff_side side);

struct phrase diff_problem_phrase(const struct diff_run *run);

/* "nccl allreduce, ranks 0-7, 4 MiB float32 Ring Simple 2 ch" */
struct phrase diff_key_phrase(const struct diff_key *key);

/* "nccl allreduce, ranks 0-7, 4 MiB float32 Simple 2 ch: algo Ring -> Tree" */
struct phrase diff_change_phrase(const struct diff *diff, const struct diff_change *change);

/* "...: 42.0 ms -> 54.6 ms, +30.0% (95% interval +28.1% to +31.9%)" */
struct phrase diff_time_phrase(const struct diff_time *time);

/* Headings. */
const char *diff_changes_title(const struct diff *diff);
extern const char diff_doubts_title[], diff_times_title[];

/* The table of times. */
enum { DIFF_TIME_COLUMNS = 7 };
extern const struct grid_column diff_time_columns[DIFF_TIME_COLUMNS];
struct phrase diff_time_cell(const struct diff_time *time, size_t column);

/* Indexes of the times, worst first. Free it. */
size_t *diff_time_order(const struct diff *diff);

#endif
