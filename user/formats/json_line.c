#include "formats/json_line.h"

#include <endian.h>

#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

static uint64_t word_at(const char *at)
{
	uint64_t word;

	memcpy(&word, at, sizeof(word));
	return le64toh(word);
}

/* Up to the first quote, backslash or byte that is not printable ASCII. */
static inline size_t plain_length(const char *text)
{
	for (size_t length = 0;; length += sizeof(uint64_t)) {
		uint64_t word = word_at(text + length);
		/* A borrow or a carry can mark a wrong byte, but only after a right one. */
		uint64_t marks = (word | (word + EACH_BYTE(1)) | (word - EACH_BYTE(' ')) |
				  ((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) |
				  ((word ^ EACH_BYTE('\\')) - EACH_BYTE(1))) &
				 EACH_BYTE(0x80);

		if (marks)
			return length + __builtin_ctzll(marks) / 8;
	}
}

static inline size_t digits_length(const char *text)
{
	for (size_t length = 0;; length += sizeof(uint64_t)) {
		uint64_t word = word_at(text + length) ^ EACH_BYTE('0');
		uint64_t marks = (word | (word + EACH_BYTE(0x80 - 10))) & EACH_BYTE(0x80);

		if (marks)
			return length + __builtin_ctzll(marks) / 8;
	}
}

/* Returns 0 unless it is a number with no sign. An exponent then fails as what follows it. */
static size_t number_length(const char *text)
{
	size_t whole = digits_length(text);

	if (!whole || (*text == '0' && whole > 1))
		return 0;
	if (text[whole] != '.')
		return whole;

	size_t decimals = digits_length(text + whole + 1);

	return decimals ? whole + 1 + decimals : 0;
}

static uint64_t first_bytes(const char *text, size_t count)
{
	return count < 8 ? word_at(text) & ((UINT64_C(1) << 8 * count) - 1) : word_at(text);
}

static struct json_field *find(struct json_index *index, const char *name, size_t length,
			       bool in_args)
{
	if (length >= sizeof(index->recent[0].words))
		return json_index_find(index, name, length, in_args ? JSON_IN_ARGS : JSON_IN_EVENT,
				       0);

	uint64_t low = first_bytes(name, length);
	uint64_t high = (length > 8 ? first_bytes(name + 8, length - 8) : 0) |
			(uint64_t)(1 + in_args) << 56;
	struct json_recent *recent = &index->recent[(low + high) * UINT64_C(0x9e3779b97f4a7c15) >>
						    (64 - JSON_RECENT_BITS)];

	if (recent->words[0] != low || recent->words[1] != high)
		*recent = (struct json_recent){
			{ low, high },
			json_index_find(index, name, length, in_args ? JSON_IN_ARGS : JSON_IN_EVENT,
					0)
		};
	return recent->field;
}

/* Returns what follows it, or NULL. */
static const char *read_scalar(struct json_index *index, struct json_field *field, const char *at)
{
	bool is_string = *at == '"';
	const char *text = at + is_string;
	size_t length = is_string ? plain_length(text) : number_length(text);
	enum json_type type = is_string ? JSON_STRING : JSON_NUMBER;

	if (!is_string && !length && memcmp(at, "true", 4) == 0) {
		type = JSON_TRUE;
		at += 4;
	} else if (is_string ? text[length] == '"' && length < JSON_TEXT_BYTES
			     : length && length < JSON_LINE_PADDING) {
		at = text + length + is_string;
	} else {
		return NULL;
	}
	if (!field)
		return at;
	json_index_set(index, field, type);
	/* A copy of a fixed size needs no call. */
	if (length < JSON_LINE_PADDING)
		memcpy(field->text, text, JSON_LINE_PADDING);
	else
		memcpy(field->text, text, length);
	field->text[length] = '\0';
	return at;
}

size_t json_line_read(struct json_index *index, const char *line)
{
	const char *at = line;
	bool in_args = false;

	if (*at != '{')
		return 0;
	json_index_clear(index);
	do {
		const char *key = at + 1;

		if (*key != '"')
			return 0;

		size_t length = plain_length(key + 1);

		if (memcmp(key + 1 + length, "\":", 2) != 0)
			return 0;
		at = key + length + 3;
		if (*at == '{' && !in_args && memcmp(key, "\"args\"", 6) == 0) {
			in_args = true;
			continue;
		}

		struct json_field *field = find(index, key + 1, length, in_args);

		at = read_scalar(index, field, at);
		if (!at || *at == '{')
			return 0;
		if (field)
			field->member = (struct json_member){ key - line, at - line };
	} while (*at == ',' || *at == '{');
	return in_args && memcmp(at, "}},\n", 4) == 0 ? at + 4 - line : 0;
}
