/* Sets of ranks, as people are shown them. */
#ifndef ANALYSIS_RANKS_H
#define ANALYSIS_RANKS_H

#include "util/vector.h"

typedef VECTOR(int) rank_list;

/* Sorts the list and removes repeats. */
void ranks_settle(rank_list *ranks);

/* Of a settled list, as in "0-3,8" or "0-504:8". Free the result. */
char *ranks_describe(const rank_list *list);

#endif
