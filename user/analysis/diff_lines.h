/* The rows of all runs, matched up: what the comparisons of pattern and of time work on. */
#ifndef ANALYSIS_DIFF_LINES_H
#define ANALYSIS_DIFF_LINES_H

#include "analysis/diff.h"

struct diff_entry {
	struct diff_key key; /* with no timing, and nothing that some run cannot show */
	const struct diff_row *row;
	enum diff_side side;
	size_t run; /* within its side */
};

/* The entries that have one key, by timing, then by side, then by run. */
struct diff_line {
	const struct diff_entry *entries;
	size_t count;
	bool on_side[DIFF_SIDES];
	bool resized; /* so its times are of different work */
};

typedef VECTOR(struct diff_line) diff_lines;

void diff_compare_pattern(struct diff *diff, diff_lines *lines);
void diff_compare_times(struct diff *diff, const diff_lines *lines);

#endif
