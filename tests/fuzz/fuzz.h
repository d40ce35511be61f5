/* What the libFuzzer targets share. */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <yajl/yajl_parse.h>

#include "util/base.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define require(condition, ...) \
	do { \
		if (!(condition)) { \
			say(__VA_ARGS__); \
			abort(); \
		} \
	} while (0)

/* The path of a file that holds these bytes until the next call. */
static inline char *as_file(const void *data, size_t size)
{
	static char path[32];
	static int fd = -1;

	if (fd < 0) {
		fd = memfd_create("input", 0);
		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	}
	require(!ftruncate(fd, 0) && pwrite(fd, data, size, 0) == (ssize_t)size, "no file: %m");
	return path;
}

/* Stricter than the trace reader, which takes bad UTF-8 and a file that was cut short. */
static inline void require_json(const char *text, size_t size)
{
	const unsigned char *bytes = (const unsigned char *)text;
	yajl_handle parser = must(yajl_alloc(NULL, NULL, NULL));

	require(yajl_parse(parser, bytes, size) == yajl_status_ok &&
			yajl_complete_parse(parser) == yajl_status_ok,
		"not JSON: %s", yajl_get_error(parser, true, bytes, size));
	yajl_free(parser);
}

#endif
