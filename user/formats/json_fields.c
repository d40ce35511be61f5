#include "formats/json_fields.h"

#include <math.h>

/* With three decimals, this many still fit. */
enum { MOST_PLAIN_DIGITS = 15 };

struct field_key {
	char name[JSON_KEY_BYTES];
	uint64_t place, within;
};

static const char *read_digits(const char *text, size_t most, int64_t *value)
{
	int64_t sum = *value;

	for (; most && *text >= '0' && *text <= '9'; most--)
		sum = 10 * sum + (*text++ - '0');
	*value = sum;
	return text;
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
	if (!*read_digits(field->text, MOST_PLAIN_DIGITS, value))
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

	const char *point = read_digits(field->text, MOST_PLAIN_DIGITS, ns);

	if (*point == '.' && read_digits(point + 1, 3, ns) == point + 4 && !point[4])
		return true;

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
