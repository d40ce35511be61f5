#include "util/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <wchar.h>
#include <wctype.h>

char *text_clean(char *text)
{
	const char *end = text + strlen(text);

	for (char *at = text; at < end;) {
		if (*at >= ' ' && *at <= '~') {
			at++;
			continue;
		}
		mbstate_t state = { 0 };
		wchar_t character;
		size_t bytes = mbrtowc(&character, at, end - at, &state);

		if (bytes <= (size_t)(end - at) && iswprint(character))
			at += bytes;
		else
			*at++ = '?';
	}
	return text;
}

char *text_copy(char *to, size_t size, const char *from, size_t length)
{
	length = MIN(length, size - 1);
	memcpy(to, from, length);
	to[length] = '\0';
	return text_clean(to);
}

char *text_vformat(const char *format, va_list values)
{
	char *text;

	return must(vasprintf(&text, format, values) < 0 ? NULL : text);
}

char *text_format(const char *format, ...)
{
	va_list values;

	va_start(values, format);

	char *text = text_vformat(format, values);

	va_end(values);
	return text;
}

/* strtoull() would be a twentieth of the time of reading a trace. */
bool text_to_hex(const char *text, uint64_t *value)
{
	static const uint8_t plus_one[256] = {
		['0'] = 1, 2,  3,  4,  5,  6,	       7,  8,  9,  10, ['A'] = 11,
		12,	   13, 14, 15, 16, ['a'] = 11, 12, 13, 14, 15, 16
	};
	uint64_t sum = 0;
	size_t digits = 0;

	if (strncmp(text, "0x", 2) != 0)
		return false;
	text += 2;
	for (unsigned digit; (digit = plus_one[(uint8_t)text[digits]]); digits++)
		sum = 16 * sum + digit - 1;
	*value = sum;
	return digits && digits <= 16 && !text[digits];
}

size_t text_word_length(const char *text)
{
	static const bool belongs[256] = {
		['0' ... '9'] = true, ['A' ... 'Z'] = true, ['_'] = true, ['a' ... 'z'] = true
	};
	size_t length = 0;

	while (belongs[(uint8_t)text[length]])
		length++;
	return length;
}

bool text_is_word(const char *text)
{
	return !text[text_word_length(text)];
}
