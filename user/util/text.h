/* Text that came from a target or a trace. */
#ifndef UTIL_TEXT_H
#define UTIL_TEXT_H

#include <stdarg.h>

#include "util/base.h"

/*
 * Replaces each byte of a control character or of bad UTF-8 with '?', in place, and returns
 * `text`. It decodes by LC_CTYPE, which main() sets to UTF-8.
 */
char *text_clean(char *text);

/* Copies `length` bytes, fewer if they do not fit, and cleans them. */
char *text_copy(char *to, size_t size, const char *from, size_t length);

/* These return new memory. */
PRINTF_LIKE(1) char *text_format(const char *format, ...);
char *text_vformat(const char *format, va_list values) __attribute__((format(printf, 1, 0)));

/* Its first four bytes, with the first lowest and zeros after its end. */
static inline uint32_t text_start(const char *text)
{
	uint32_t start = 0;

	for (size_t i = 0; i < sizeof(start) && text[i]; i++)
		start |= (uint32_t)(uint8_t)text[i] << 8 * i;
	return start;
}

/* Reads "0x" and up to 16 hex digits. */
bool text_to_hex(const char *text, uint64_t *value);

/* Whether it has only ASCII letters, digits and underscores, and so is safe in any format. */
bool text_is_word(const char *text);

/* How many such bytes it starts with. */
size_t text_word_length(const char *text);

#endif
