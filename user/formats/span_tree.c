#include "formats/span_tree.h"

void span_tree_add(span_tree *tree, const struct span *span, size_t position, int64_t order,
		   int64_t then)
{
	int64_t parent = span_get(span, SPAN_PARENT);

	vector_push(tree, { span->process, span->category, false, parent, order, then, position });
}

static int compare_numbers(int64_t a, int64_t b)
{
	return (a > b) - (a < b);
}

static int compare_parents(const void *left, const void *right)
{
	const struct span_node *a = left, *b = right;

	return compare_numbers(a->process, b->process) ?: compare_numbers(a->parent, b->parent);
}

static int compare_nodes(const void *left, const void *right)
{
	const struct span_node *a = left, *b = right;

	return compare_parents(a, b) ?: compare_numbers(a->order, b->order) ?: compare_numbers(a->then, b->then);
}

void span_tree_sort(span_tree *tree)
{
	vector_sort(tree, compare_nodes);
}

struct span_range span_tree_take_children(span_tree *tree, const struct span *span)
{
	struct span_node wanted = { span->process, .parent = span->numbers[SPAN_ID] };
	size_t first = vector_lower_bound(tree, &wanted, compare_parents), end = first;

	while (span_has(span, SPAN_ID) && end < tree->count && !tree->items[end].taken &&
	       compare_parents(&tree->items[end], &wanted) == 0)
		tree->items[end++].taken = true;
	return (struct span_range){ tree->items + first, tree->items + end };
}
