/* A hash table from fixed-size keys to pointers that are never NULL. */
#ifndef UTIL_TABLE_H
#define UTIL_TABLE_H

#include <stddef.h>
#include <stdint.h>

struct table {
	size_t key_words;
	size_t count, capacity;
	uint64_t *slots;
	uint64_t *latest; /* the slot that table_obtain() last found, or NULL */
};

/* Keys are compared as memory, in 64-bit words, so their type must have no padding. */
#define TABLE_OF(key_type) ((struct table){ .key_words = sizeof(key_type) / sizeof(uint64_t) })

void *table_get(const struct table *table, const void *key);

/* Replaces the key's earlier value, if it has one. */
void table_put(struct table *table, const void *key, void *value);

/* Returns the key's value, which is `value_bytes` of new zeroed memory if it had none. */
void *table_obtain(struct table *table, const void *key, size_t value_bytes);

/* Removes the key and returns its value, or NULL. */
void *table_take(struct table *table, const void *key);

/* Empties the table, passing each value to `release` unless that is NULL. It stays usable. */
void table_clear(struct table *table, void (*release)(void *));

/* Returns the first value at or after `*position` and moves that past it; NULL at the end. */
void *table_next(const struct table *table, size_t *position);

/* `value` is a pointer that the caller has declared. The table must not change meanwhile. */
#define table_for_each(table, value) \
	for (size_t position_ = 0; ((value) = table_next(table, &position_));)

#endif
