#include "libs/logs/format.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/base.h"

/* A wider field would not fit the text, and costs time and memory to make. */
enum { WIDEST = LOG_TEXT_BYTES, NO_PRECISION = -1 };

static const char flag_characters[] = "-+ #0";

struct formatter {
	const struct log_record *record;
	struct log_text *out;
	size_t next;  /* value */
	bool is_lost; /* which value comes next is not known */
	bool is_full;
};

struct conversion {
	unsigned flags; /* by position in flag_characters */
	int64_t width, precision;
	unsigned bits; /* of an integer */
	char letter;
	bool lacks_value; /* for a star */
};

const char *log_string(const struct log_record *record, size_t index)
{
	bool is_string =
		index < MIN(record->count, LOG_MOST_VALUES) &&
		(record->kinds[index] == LOG_STRING || record->kinds[index] == LOG_CUT_STRING) &&
		record->values[index] < LOG_POOL_BYTES;

	return is_string ? record->pool + record->values[index] : NULL;
}

/* `format` is always commbpf's own. */
static PRINTF_LIKE(2) void put(struct formatter *formatter, const char *format, ...)
{
	struct log_text *out = formatter->out;
	size_t room = LOG_TEXT_BYTES - out->length;
	va_list values;

	va_start(values, format);

	size_t length = vsnprintf(out->text + out->length, room + 1, format, values);

	va_end(values);
	formatter->is_full |= length > room;
	out->length += MIN(length, room);
}

/* Returns the next value's kind. */
static enum log_kind take(struct formatter *formatter, uint64_t *value)
{
	const struct log_record *record = formatter->record;
	size_t index = formatter->next++;

	*value = 0;
	if (formatter->is_lost || index >= MIN(record->count, LOG_MOST_VALUES))
		return LOG_UNREAD;
	*value = record->values[index];
	return record->kinds[index];
}

static int64_t read_number(struct formatter *formatter, const char **at,
			   struct conversion *conversion)
{
	uint64_t number = 0;

	if (**at == '*') {
		++*at;
		conversion->lacks_value |= take(formatter, &number) != LOG_INTEGER;
		return (int32_t)number;
	}
	for (; isdigit((unsigned char)**at); ++*at)
		number = MIN(number * 10 + **at - '0', INT32_MAX);
	return number;
}

static unsigned read_bits(const char **at)
{
	static const struct {
		char text[3];
		unsigned bits;
	} lengths[] = { { "hh", 8 }, { "h", 16 }, { "ll", 64 }, { "l", 64 },
			{ "j", 64 }, { "z", 64 }, { "t", 64 } };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
		if (strncmp(*at, lengths[i].text, strlen(lengths[i].text)) == 0) {
			*at += strlen(lengths[i].text);
			return lengths[i].bits;
		}
	return 32;
}

/* Moves from just past the % to just past the conversion. */
static struct conversion read_conversion(struct formatter *formatter, const char **at)
{
	struct conversion conversion = { .precision = NO_PRECISION };

	for (; **at && strchr(flag_characters, **at); ++*at)
		conversion.flags |= 1u << (strchr(flag_characters, **at) - flag_characters);
	conversion.width = read_number(formatter, at, &conversion);
	if (conversion.width < 0) {
		conversion.flags |= 1;
		conversion.width = -conversion.width;
	}
	if (**at == '.') {
		++*at;
		conversion.precision = read_number(formatter, at, &conversion);
		conversion.precision = MAX(conversion.precision, NO_PRECISION);
	}
	conversion.bits = read_bits(at);
	conversion.letter = **at;
	*at += !!**at;
	return conversion;
}

struct own_format {
	char text[16];
};

/* It takes a width, a precision and the value. `letter` has been checked. */
static struct own_format build(const struct conversion *conversion, const char *length)
{
	struct own_format format = { "%" };
	char *end = format.text + 1;

	for (size_t i = 0; flag_characters[i]; i++)
		if (conversion->flags >> i & 1)
			*end++ = flag_characters[i];
	*stpcpy(stpcpy(end, "*.*"), length) = conversion->letter;
	return format;
}

static bool put_string(struct formatter *formatter, const struct conversion *conversion,
		       enum log_kind kind)
{
	const char *string = log_string(formatter->record, formatter->next - 1);
	int width = conversion->flags & 1 ? -conversion->width : conversion->width;
	int64_t precision = conversion->precision;

	/* As glibc prints it. */
	if (kind == LOG_NULL)
		string = precision == NO_PRECISION || precision >= 6 ? "(null)" : "";
	else if (kind == LOG_UNREAD || !string)
		return false;
	put(formatter, "%*.*s", width, (int)precision, string);
	if (kind == LOG_CUT_STRING && (precision == NO_PRECISION || precision >= LOG_STRING_BYTES))
		put(formatter, LOG_MARK_CUT);
	return true;
}

static bool put_number(struct formatter *formatter, const struct conversion *conversion,
		       enum log_kind kind, uint64_t value)
{
	int width = conversion->width, precision = conversion->precision;
	unsigned unused = 64 - conversion->bits;
	char letter = conversion->letter;
	double real;

	memcpy(&real, &value, sizeof(real));
	if (precision > WIDEST || kind != (strchr("aAeEfFgG", letter) ? LOG_DOUBLE : LOG_INTEGER))
		return false;
	if (kind == LOG_DOUBLE)
		put(formatter, build(conversion, "").text, width, precision, real);
	else if (letter == 'd' || letter == 'i')
		put(formatter, build(conversion, "j").text, width, precision,
		    (intmax_t)(value << unused) >> unused);
	else if (strchr("ouxX", letter))
		put(formatter, build(conversion, "j").text, width, precision,
		    (uintmax_t)(value << unused) >> unused);
	else if (letter == 'p')
		put(formatter, build(conversion, "").text, width, precision, (void *)value);
	else if (letter == 'c' && conversion->bits == 32)
		put(formatter, "%*c", conversion->flags & 1 ? -width : width, (unsigned char)value);
	else
		return false;
	return true;
}

/* Returns false if it cannot be recovered. */
static bool put_conversion(struct formatter *formatter, const struct conversion *conversion)
{
	char letter = conversion->letter;
	uint64_t value;

	if (letter == '%') {
		put(formatter, "%%");
		return true;
	}
	/* The thread's errno was not read. */
	if (letter == 'm')
		return false;
	if (!letter || !strchr("aAcdeEfFgGinopsuxX", letter)) {
		formatter->is_lost = true;
		return false;
	}

	enum log_kind kind = take(formatter, &value);

	if (conversion->lacks_value || conversion->width > WIDEST)
		return false;
	if (letter == 's')
		return put_string(formatter, conversion, kind);
	return letter == 'n' || put_number(formatter, conversion, kind, value);
}

void log_format(const struct log_record *record, struct log_text *text)
{
	struct formatter formatter = { record, text, .next = LOG_FIRST_VALUE };
	const char *at = log_string(record, LOG_FORMAT);
	bool is_cut = at && record->kinds[LOG_FORMAT] == LOG_CUT_STRING;

	text->length = 0;
	put(&formatter, "%s", at ? "" : LOG_MARK_FORMAT);
	while (at && *at && !formatter.is_full) {
		const char *start = strchrnul(at, '%');

		put(&formatter, "%.*s", (int)(start - at), at);
		if (!*start)
			break;
		at = start + 1;

		struct conversion conversion = read_conversion(&formatter, &at);

		if (!put_conversion(&formatter, &conversion))
			put(&formatter, "<?%.*s>", (int)(at - start), start);
	}
	if (is_cut || formatter.is_full)
		text->length = stpcpy(text->text + text->length, LOG_MARK_CUT) - text->text;
}
