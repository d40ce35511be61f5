#include "analysis/ranks.h"

#include <stdio.h>

static int compare_ranks(const void *a, const void *b)
{
	return COMPARE(*(const int *)a, *(const int *)b);
}

void ranks_settle(rank_list *ranks)
{
	vector_merge(ranks, compare_ranks, NULL);
}

char *ranks_describe(const rank_list *list)
{
	const int *ranks = list->items;
	char *text;
	size_t length;
	FILE *out = must(open_memstream(&text, &length));

	for (size_t first = 0, last; first < list->count; first = last + 1) {
		int stride = first + 1 < list->count ? ranks[first + 1] - ranks[first] : 1;

		for (last = first;
		     last + 1 < list->count && ranks[last + 1] - ranks[last] == stride;)
			last++;
		/* Any two numbers have a stride; it takes three to be worth showing. */
		if (stride > 1 && last - first < 2)
			last = first;
		fprintf(out, "%s%d", first ? "," : "", ranks[first]);
		if (last > first)
			fprintf(out, "-%d", ranks[last]);
		if (last > first && stride > 1)
			fprintf(out, ":%d", stride);
	}
	fclose(out);
	return must(text);
}
