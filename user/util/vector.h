/* Growable arrays. A zeroed one is empty; free `items` to release it. */
#ifndef UTIL_VECTOR_H
#define UTIL_VECTOR_H

#include <stdlib.h>

#include "util/base.h"

#define VECTOR(type) \
	struct { \
		typeof(type) *items; \
		size_t count, capacity; \
	}

static inline void *vector_grow(void *items, size_t count, size_t *capacity, size_t item_bytes)
{
	if (items && count < *capacity)
		return items;
	*capacity = count ? 2 * count : 1;
	return must(reallocarray(items, *capacity, item_bytes));
}

/* Appends an item and evaluates to its address, which holds until the next push. */
#define vector_push(vector, ...) \
	({ \
		typeof(vector) to_ = (vector); \
		typeof(*to_->items) item_ = __VA_ARGS__; \
		to_->items = vector_grow(to_->items, to_->count, &to_->capacity, sizeof(item_)); \
		to_->items[to_->count] = item_; \
		&to_->items[to_->count++]; \
	})

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is being declared */
#define vector_for_each(vector, item) \
	for (__auto_type item = (vector)->items; \
	     (item) && (item) < (vector)->items + (vector)->count; (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
