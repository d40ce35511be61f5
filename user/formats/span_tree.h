/* Finds a shelved span's children, whatever order they came in. It takes 40 bytes for each span. */
#ifndef FORMATS_SPAN_TREE_H
#define FORMATS_SPAN_TREE_H

#include "formats/shelf.h"
#include "util/vector.h"

struct span_node {
	uint32_t process;
	uint8_t category;
	bool taken;
	int64_t parent;	     /* or UNKNOWN */
	int64_t order, then; /* among its siblings */
	size_t position;     /* on the shelf */
};

typedef VECTOR(struct span_node) span_tree;

struct span_range {
	struct span_node *first, *end;
};

void span_tree_add(span_tree *tree, const struct span *span, size_t position, int64_t order,
		   int64_t then);

/* After the last addition. The nodes are then in order of process, parent, `order` and `then`. */
void span_tree_sort(span_tree *tree);

/* Marks the children as taken. Each has one parent at most, even where ids repeat. */
struct span_range span_tree_take_children(span_tree *tree, const struct span *span);

#endif
