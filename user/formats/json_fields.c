#include "formats/json_fields.h"

#include <math.h>

#include "util/octets.h"

struct field_key {
	char name[JSON_KEY_BYTES];
	uint64_t place, within;
};

/* Of the first `count` bytes, which are digits. It joins all pairs, then all fours, at once. */
static inline uint64_t value_of(uint64_t octet, unsigned count)
{
	/* In two steps, since a shift by 64 is undefined. */
	octet = (octet & EACH_BYTE(0xf)) << 4 * (8 - count) << 4 * (8 - count);
	octet = (10 * octet + (octet >> 8)) & UINT64_C(0x00ff00ff00ff00ff);
	octet = (100 * octet + (octet >> 16)) & UINT64_C(0x0000ffff0000ffff);
	return (uint32_t)(10000 * octet + (octet >> 32));
}

/* Up to 15, which still fit with three decimals. A field's text has room to be read past its end.
 */
static inline const char *read_digits(const char *text, int64_t *value)
{
	static const uint32_t powers[] = { 1, 10, 100, 1000, 10000, 100000, 1000000, 10000000 };
	uint64_t first = octet_at(text), marks = octet_mark_non_digits(first);

	if (marks) {
		*value = value_of(first, __builtin_ctzll(marks) / 8);
		return text + __builtin_ctzll(marks) / 8;
	}

	uint64_t second = octet_at(text + 8);
	unsigned count = __builtin_ctzll(octet_mark_non_digits(second) | UINT64_C(1) << 63) / 8;

	*value = value_of(first, 8) * powers[count] + value_of(second, count);
	return text + 8 + count;
}

/* Other tools rewrite 1000 as 1e3 or 1000.0. A long double holds every int64_t exactly. */
static bool fits(long double value)
{
	return value >= -INT64_MAX && value <= INT64_MAX;
}

bool json_to_integer(const struct json_field *field, int64_t *value)
{
	*value = 0;
	if (field->type != JSON_NUMBER)
		return false;
	if (!*read_digits(field->text, value))
		return true;

	long double exact = strtold(field->text, NULL);

	*value = fits(exact) ? (int64_t)exact : 0;
	return *value == exact;
}

bool json_to_ns(const struct json_field *field, int64_t *ns)
{
	*ns = 0;
	if (field->type != JSON_NUMBER)
		return false;

	const char *point = read_digits(field->text, ns);
	uint64_t decimals = octet_at(point + 1);

	if (*point == '.' && !(octet_mark_non_digits(decimals) & 0xffffff) && !point[4]) {
		*ns = 1000 * *ns + value_of(decimals, 3);
		return true;
	}

	long double exact = 1000 * strtold(field->text, NULL);

	*ns = fits(exact) ? llroundl(exact) : 0;
	return fits(exact);
}

static struct field_key key_of(const char *name, size_t length, enum json_place place,
			       uint64_t within)
{
	struct field_key key = { .place = place, .within = within };

	if (length < JSON_KEY_BYTES)
		memcpy(key.name, name, length);
	return key;
}

struct json_index *json_index_new(struct json_field *fields, size_t count)
{
	struct json_index *index = NEW(struct json_index);

	index->by_key = TABLE_OF(struct field_key);
	for (struct json_field *field = fields; field < fields + count; field++) {
		struct field_key key = key_of(field->key, strlen(field->key), field->place,
					      field->within ? hash_text(field->within) : 0);

		field->type = JSON_ABSENT;
		table_put(&index->by_key, &key, field);
	}
	return index;
}

void json_index_free(struct json_index *index)
{
	table_clear(&index->by_key, NULL);
	free(index->present.items);
	free(index);
}

struct json_field *json_index_find(const struct json_index *index, const char *name, size_t length,
				   enum json_place place, uint64_t within)
{
	struct field_key key = key_of(name, length, place, within);

	return table_get(&index->by_key, &key);
}
