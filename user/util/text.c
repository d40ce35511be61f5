#include "util/text.h"

#include <ctype.h>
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

bool text_to_hex(const char *text, uint64_t *value)
{
	if (strncmp(text, "0x", 2) != 0)
		return false;

	size_t digits = 0;

	/* strtoull() would be a twentieth of the time of reading a trace. */
	*value = 0;
	for (text += 2; isxdigit((unsigned char)*text); text++, digits++)
		*value = *value << 4 | (*text <= '9' ? *text - '0' : (*text | ' ') - 'a' + 10);
	return digits && digits <= 16 && !*text;
}

bool text_is_word(const char *text)
{
	for (; *text; text++)
		if (!isalnum((unsigned char)*text) && *text != '_')
			return false;
	return true;
}
