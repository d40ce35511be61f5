#include "formats/json_line.h"

#include "util/octets.h"

/* Up to the first quote, backslash or byte that is not printable ASCII. */
static inline size_t plain_length(const char *text)
{
	for (size_t length = 0;; length += sizeof(uint64_t)) {
		uint64_t word = octet_at(text + length);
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
		uint64_t marks = octet_mark_non_digits(octet_at(text + length));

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

static uint64_t mask_of(size_t bytes)
{
	return bytes < 8 ? (UINT64_C(1) << 8 * bytes) - 1 : UINT64_MAX;
}

static inline bool is_key(const struct json_recent *recent, const char *key, bool in_args)
{
	return !(((octet_at(key) & recent->masks[0]) ^ recent->words[0]) |
		 ((octet_at(key + 8) & recent->masks[1]) ^ recent->words[1]) |
		 (recent->in_args ^ in_args));
}

/* `key` is at its opening quote. Returns NULL unless it is plain, and a colon follows. */
static __attribute__((noinline)) struct json_recent *read_key(struct json_index *index,
							      const char *key, bool in_args)
{
	size_t length = *key == '"' ? plain_length(key + 1) : 0, bytes = length + strlen("\"\":");

	if (*key != '"' || memcmp(key + 1 + length, "\":", 2) != 0)
		return NULL;

	uint64_t masks[] = { mask_of(bytes), bytes > 8 ? mask_of(bytes - 8) : 0 };
	uint64_t words[] = { octet_at(key) & masks[0], octet_at(key + 8) & masks[1] };
	uint64_t hash = hash_more(words[0] + in_args, words[1]);
	struct json_recent *recent = &index->recent[hash >> (64 - JSON_RECENT_BITS)];

	if (recent->bytes && is_key(recent, key, in_args))
		return recent;
	*recent = (struct json_recent){
		{ words[0], words[1] },
		{ masks[0], masks[1] },
		bytes,
		in_args,
		.field = json_index_find(index, key + 1, length,
					 in_args ? JSON_IN_ARGS : JSON_IN_EVENT, 0),
	};
	/* Too long to be known by its first words, so it is made to match nothing. */
	if (bytes > sizeof(words))
		recent->masks[0] = 0;
	return recent;
}

/* Returns what follows it, or NULL. */
static const char *read_scalar(struct json_index *index, struct json_field *field, const char *at)
{
	const char *text = at;
	enum json_type type;
	size_t length;

	if (*at == '"') {
		type = JSON_STRING;
		length = plain_length(++text);
		if (text[length] != '"' || length >= JSON_TEXT_BYTES)
			return NULL;
		at = text + length + 1;
	} else if ((length = number_length(text))) {
		type = JSON_NUMBER;
		if (length >= JSON_LINE_PADDING)
			return NULL;
		at += length;
	} else if (memcmp(at, "true", 4) == 0) {
		type = JSON_TRUE;
		at += 4;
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
	struct json_recent *recent = &index->line_start;
	const char *at = line;
	bool in_args = false;

	if (*at != '{')
		return 0;
	json_index_clear(index);
	do {
		const char *key = at + 1;

		/* Keys mostly come in the same order as in the line before. */
		if (recent->next && is_key(recent->next, key, in_args)) {
			recent = recent->next;
		} else {
			struct json_recent *next = read_key(index, key, in_args);

			if (!next)
				return 0;
			recent = recent->next = next;
		}
		at = key + recent->bytes;
		if (*at == '{' && !in_args && memcmp(key, "\"args\"", 6) == 0) {
			in_args = true;
			continue;
		}

		struct json_field *field = recent->field;

		at = read_scalar(index, field, at);
		if (!at || *at == '{')
			return 0;
		if (field)
			field->member = (struct json_member){ key - line, at - line };
	} while (*at == ',' || *at == '{');
	return in_args && memcmp(at, "}},\n", 4) == 0 ? at + 4 - line : 0;
}
