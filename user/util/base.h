/* Small things that every file uses: allocation, errors and clocks. */
#ifndef UTIL_BASE_H
#define UTIL_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>
#include <time.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)

/* Returns `allocation`, or exits if it is NULL. */
void *must(void *allocation) __attribute__((returns_nonnull));

#define NEW(type) ((type *)must(calloc(1, sizeof(type))))

/* One line for the user: the cause, and what to do about it. */
struct error {
	char text[1024];
};

/* Sets the error and returns false. The arguments may include the error's earlier text. */
PRINTF_LIKE(2) bool fail(struct error *error, const char *format, ...);

/* Prints one line on stderr, with the program's name before it and no control characters. */
PRINTF_LIKE(1) void say(const char *format, ...);

/* For identifiers that are stored, so it must never change. Start with a `hash` of 0. */
uint64_t hash_more(uint64_t hash, uint64_t value);
uint64_t hash_text(const char *text);

int64_t clock_ns(clockid_t clock);

#endif
