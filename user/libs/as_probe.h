/* Lets commbpf compile a probe's readers of objects, so that a reading and a capture agree. */
#ifndef LIBS_AS_PROBE_H
#define LIBS_AS_PROBE_H

#include <string.h>

#include "../bpf/peek.bpf.h"
#include "target/memory.h"

/* Set this before calling any of them. */
static __thread const struct memory *probed_memory;

#define __noinline static __attribute__((unused)) /* NOLINT(bugprone-reserved-identifier) */

static inline long bpf_probe_read_user(void *to, size_t bytes, const void *address)
{
	if (memory_read(probed_memory, (uintptr_t)address, to, bytes))
		return 0;
	memset(to, 0, bytes);
	return -1;
}

static inline long bpf_probe_read_user_str(char *to, size_t size, const void *address)
{
	return strlen(memory_string(probed_memory, (uintptr_t)address, to, size)) + 1;
}

#endif
