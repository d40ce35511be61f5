/* Open addressing with linear probing. A slot is a value, 0 if free, and then its key. */
#include "util/table.h"

#include <stdlib.h>
#include <string.h>

#include "util/base.h"

static size_t slot_bytes(const struct table *table)
{
	return (1 + table->key_words) * sizeof(uint64_t);
}

static uint64_t *slot_at(const struct table *table, size_t position)
{
	return table->slots + (position & (table->capacity - 1)) * (1 + table->key_words);
}

static inline uint64_t scramble(uint64_t value)
{
	value *= UINT64_C(0x9e3779b97f4a7c15);
	return value ^ value >> 32;
}

/* No word's multiplication waits for another's. */
static inline size_t hash(const void *key, size_t words)
{
	uint64_t mixed = 0, word;

#pragma GCC unroll 4
	for (size_t i = 0; i < words; i++) {
		memcpy(&word, (const char *)key + i * sizeof(word), sizeof(word));
		mixed = (mixed << 23 | mixed >> 41) + scramble(word);
	}
	return words > 1 ? scramble(mixed) : mixed;
}

/* Keys are too short for a call of memcmp() to pay. */
static inline bool has_key(const uint64_t *slot, const void *key, size_t words)
{
#pragma GCC unroll 4
	for (size_t i = 0; i < words; i++)
		if (memcmp(slot + 1 + i, (const char *)key + i * sizeof(*slot), sizeof(*slot)) != 0)
			return false;
	return true;
}

/* The key's slot, or the free one where it belongs. */
static inline uint64_t *search(const struct table *table, const void *key, size_t words)
{
	for (size_t position = hash(key, words);; position++) {
		uint64_t *slot = table->slots + (position & (table->capacity - 1)) * (1 + words);

		if (!slot[0] || has_key(slot, key, words))
			return slot;
	}
}

/* A span takes some twenty of these. For the usual sizes of key, the loops compile away. */
static uint64_t *locate(const struct table *table, const void *key)
{
	switch (table->key_words) {
	case 1:
		return search(table, key, 1);
	case 2:
		return search(table, key, 2);
	case 3:
		return search(table, key, 3);
	case 4:
		return search(table, key, 4);
	default:
		return search(table, key, table->key_words);
	}
}

static void grow(struct table *table)
{
	struct table old = *table;

	table->latest = NULL;
	table->capacity = old.capacity ? 2 * old.capacity : 8;
	table->slots = must(calloc(table->capacity, slot_bytes(table)));
	for (size_t i = 0; i < old.capacity; i++) {
		const uint64_t *slot = slot_at(&old, i);

		if (slot[0])
			memcpy(locate(table, slot + 1), slot, slot_bytes(table));
	}
	free(old.slots);
}

void *table_get(const struct table *table, const void *key)
{
	return table->count ? (void *)locate(table, key)[0] : NULL;
}

void table_put(struct table *table, const void *key, void *value)
{
	if (2 * table->count >= table->capacity)
		grow(table);

	uint64_t *slot = locate(table, key);

	table->count += !slot[0];
	slot[0] = (uintptr_t)value;
	memcpy(slot + 1, key, table->key_words * sizeof(*slot));
}

static __attribute__((noinline)) void *obtain_by_search(struct table *table, const void *key,
							size_t value_bytes)
{
	if (!table->count || !(table->latest = locate(table, key))[0]) {
		table_put(table, key, must(calloc(1, value_bytes)));
		table->latest = locate(table, key);
	}
	return (void *)table->latest[0];
}

/* A process's spans come in runs, so the key is mostly the one before. */
void *table_obtain(struct table *table, const void *key, size_t value_bytes)
{
	const uint64_t *slot = table->latest;

	if (slot && slot[0] &&
	    (table->key_words == 1   ? has_key(slot, key, 1)
	     : table->key_words == 2 ? has_key(slot, key, 2)
				     : has_key(slot, key, table->key_words)))
		return (void *)slot[0];
	return obtain_by_search(table, key, value_bytes);
}

void *table_take(struct table *table, const void *key)
{
	if (!table->count)
		return NULL;

	const uint64_t *found = locate(table, key);
	size_t hole = (found - table->slots) / (1 + table->key_words), mask = table->capacity - 1;
	void *value = (void *)found[0];

	if (!value)
		return NULL;
	/* Later entries move up, since a search stops at the first free slot. */
	for (size_t position = hole + 1; slot_at(table, position)[0]; position++) {
		const uint64_t *slot = slot_at(table, position);

		if (((position - hash(slot + 1, table->key_words)) & mask) >= position - hole) {
			memcpy(slot_at(table, hole), slot, slot_bytes(table));
			hole = position;
		}
	}
	slot_at(table, hole)[0] = 0;
	table->count--;
	return value;
}

void table_clear(struct table *table, void (*release)(void *))
{
	void *value;

	if (release)
		table_for_each(table, value)
			release(value);
	free(table->slots);
	*table = (struct table){ .key_words = table->key_words };
}

void *table_next(const struct table *table, size_t *position)
{
	while (*position < table->capacity) {
		uint64_t value = slot_at(table, (*position)++)[0];

		if (value)
			return (void *)value;
	}
	return NULL;
}
