/* Growable arrays. A zeroed one is empty; free `items` to release it. */
#ifndef UTIL_VECTOR_H
#define UTIL_VECTOR_H

#include <stdlib.h>
#include <string.h>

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

/* Makes room in a full vector by dropping its older half. */
#define vector_forget_if_full(vector, most) \
	({ \
		size_t dropped_ = (vector)->count >= (most) ? (vector)->count / 2 : 0; \
		(vector)->count -= dropped_; \
		if (dropped_) \
			memmove((vector)->items, (vector)->items + dropped_, \
				(vector)->count * sizeof(*(vector)->items)); \
		dropped_ > 0; \
	})

typedef int vector_order(const void *a, const void *b);

/* Most of what a trace gives is in order already. */
static inline void vector_put_in_order(void *items, size_t count, size_t item_bytes,
				       vector_order *compare)
{
	for (char *item = items; count > 1 && item < (char *)items + (count - 1) * item_bytes;
	     item += item_bytes)
		if (compare(item, item + item_bytes) > 0) {
			qsort(items, count, item_bytes, compare);
			return;
		}
}

#define vector_sort(vector, compare) \
	vector_put_in_order((vector)->items, (vector)->count, sizeof(*(vector)->items), compare)

typedef void vector_merger(void *into, const void *from);

static inline size_t vector_merge_sorted(void *items, size_t count, size_t item_bytes,
					 vector_order *compare, vector_merger *merge)
{
	char *first = items, *last = first;

	if (!count)
		return 0;
	for (const char *item = first + item_bytes; item < first + count * item_bytes;
	     item += item_bytes)
		if (compare(last, item) != 0)
			memmove(last += item_bytes, item, item_bytes);
		else if (merge)
			merge(last, item);
	return (last - first) / item_bytes + 1;
}

/* Sorts it, and leaves one of each run of equal items. `merge` may be NULL. */
#define vector_merge(vector, compare, merge) \
	(vector_sort(vector, compare), \
	 (vector)->count = vector_merge_sorted((vector)->items, (vector)->count, \
					       sizeof(*(vector)->items), compare, merge))

static inline size_t vector_search(const void *items, size_t count, size_t item_bytes,
				   const void *key, vector_order *compare)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = low + (count - low) / 2;

		if (compare((const char *)items + middle * item_bytes, key) < 0)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

/* In a sorted one, the position of the first item that is not less than `key`. */
#define vector_lower_bound(vector, key, compare) \
	vector_search((vector)->items, (vector)->count, sizeof(*(vector)->items), key, compare)

static inline size_t vector_gallop(const void *items, size_t count, size_t item_bytes, size_t near,
				   const void *key, vector_order *compare)
{
	const char *first = items;
	size_t low = MIN(near, count), high = low;

	for (size_t step = 1; low && compare(first + (low - 1) * item_bytes, key) >= 0; step *= 2) {
		high = low - 1;
		low -= MIN(step, low);
	}
	for (size_t step = 1; high < count && compare(first + high * item_bytes, key) < 0;
	     step *= 2) {
		low = high + 1;
		high += MIN(step, count - high);
	}
	return low == high ? low
			   : low + vector_search(first + low * item_bytes, high - low, item_bytes,
						 key, compare);
}

/* The same, but it touches little memory if the answer is close to `near`. */
#define vector_lower_bound_near(vector, near, key, compare) \
	vector_gallop((vector)->items, (vector)->count, sizeof(*(vector)->items), near, key, \
		      compare)

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is being declared */
#define vector_for_each(vector, item) \
	for (__auto_type item = (vector)->items; \
	     (item) && (item) < (vector)->items + (vector)->count; (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
