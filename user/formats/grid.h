/* A table of text for a terminal, with its columns aligned. */
#ifndef FORMATS_GRID_H
#define FORMATS_GRID_H

#include <stdio.h>

#include "util/vector.h"

struct grid_column {
	const char *title;
	bool right_aligned;
};

struct grid {
	const struct grid_column *columns;
	size_t column_count;
	VECTOR(char *) cells; /* row by row */
};

/* Adds the next cell, which must have no control characters. */
PRINTF_LIKE(2) void grid_add(struct grid *grid, const char *format, ...);

/* Also frees the cells. A column with nothing in any of them is left out. */
void grid_print(struct grid *grid, FILE *out);

#endif
