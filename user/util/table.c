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

static size_t hash(const struct table *table, const void *key)
{
	uint64_t mixed = 0, word;

	for (size_t i = 0; i < table->key_words; i++) {
		memcpy(&word, (const char *)key + i * sizeof(word), sizeof(word));
		mixed = (mixed ^ word) * UINT64_C(0x9e3779b97f4a7c15);
		mixed ^= mixed >> 32;
	}
	return mixed;
}

/* Keys are too short for a call of memcmp() to pay. */
static bool has_key(const struct table *table, const uint64_t *slot, const void *key)
{
	for (size_t i = 0; i < table->key_words; i++)
		if (memcmp(slot + 1 + i, (const char *)key + i * sizeof(*slot), sizeof(*slot)) != 0)
			return false;
	return true;
}

/* The position of the key, or of the free slot where it belongs. */
static size_t locate(const struct table *table, const void *key)
{
	for (size_t position = hash(table, key);; position++) {
		const uint64_t *slot = slot_at(table, position);

		if (!slot[0] || has_key(table, slot, key))
			return position;
	}
}

static void grow(struct table *table)
{
	struct table old = *table;

	table->capacity = old.capacity ? 2 * old.capacity : 8;
	table->slots = must(calloc(table->capacity, slot_bytes(table)));
	for (size_t i = 0; i < old.capacity; i++) {
		const uint64_t *slot = slot_at(&old, i);

		if (slot[0])
			memcpy(slot_at(table, locate(table, slot + 1)), slot, slot_bytes(table));
	}
	free(old.slots);
}

void *table_get(const struct table *table, const void *key)
{
	return table->count ? (void *)slot_at(table, locate(table, key))[0] : NULL;
}

void table_put(struct table *table, const void *key, void *value)
{
	if (2 * table->count >= table->capacity)
		grow(table);

	uint64_t *slot = slot_at(table, locate(table, key));

	table->count += !slot[0];
	slot[0] = (uintptr_t)value;
	memcpy(slot + 1, key, table->key_words * sizeof(*slot));
}

void *table_obtain(struct table *table, const void *key, size_t value_bytes)
{
	void *value = table_get(table, key);

	if (!value) {
		value = must(calloc(1, value_bytes));
		table_put(table, key, value);
	}
	return value;
}

void *table_take(struct table *table, const void *key)
{
	if (!table->count)
		return NULL;

	size_t hole = locate(table, key), mask = table->capacity - 1;
	void *value = (void *)slot_at(table, hole)[0];

	if (!value)
		return NULL;
	/* Later entries move up, since a search stops at the first free slot. */
	for (size_t position = hole + 1; slot_at(table, position)[0]; position++) {
		const uint64_t *slot = slot_at(table, position);

		if (((position - hash(table, slot + 1)) & mask) >= position - hole) {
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
