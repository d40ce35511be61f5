#include "util/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/text.h"

void *must(void *allocation)
{
	if (!allocation) {
		fputs("commbpf: out of memory\n", stderr);
		exit(EXIT_FAILURE);
	}
	return allocation;
}

bool fail(struct error *error, const char *format, ...)
{
	struct error formatted;
	va_list values;

	va_start(values, format);
	vsnprintf(formatted.text, sizeof(formatted.text), format, values);
	va_end(values);
	*error = formatted;
	return false;
}

void say(const char *format, ...)
{
	char line[2048];
	va_list values;

	va_start(values, format);
	vsnprintf(line, sizeof(line), format, values);
	va_end(values);
	fprintf(stderr, "commbpf: %s\n", text_clean(line));
}

uint64_t hash_more(uint64_t hash, uint64_t value)
{
	for (int round = 0; round < 2; round++) {
		hash = (hash + value + 1) * UINT64_C(0x9e3779b97f4a7c15);
		hash ^= hash >> 29;
	}
	return hash;
}

uint64_t hash_text(const char *text)
{
	uint64_t hash = 0;

	for (; *text; text++)
		hash = hash_more(hash, (unsigned char)*text);
	return hash;
}

int64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}
