#ifndef CPUGPU_UTIL_H
#define CPUGPU_UTIL_H

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define UNUSED __attribute__((unused))
#define ARRAY_SIZE(a) (sizeof(a) / sizeof((a)[0]))

#define die(format, ...) (fprintf(stderr, "cpugpu: " format "\n", ##__VA_ARGS__), _exit(1))

static inline size_t min_size(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
	return a > b ? a : b;
}

static inline size_t div_up(size_t a, size_t b)
{
	return (a + b - 1) / b;
}

static inline size_t round_up(size_t a, size_t b)
{
	return div_up(a, b) * b;
}

static inline void *must(void *allocation)
{
	if (!allocation)
		die("out of memory");
	return allocation;
}

#endif
