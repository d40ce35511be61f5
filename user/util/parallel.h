#ifndef UTIL_PARALLEL_H
#define UTIL_PARALLEL_H

#include <stddef.h>

/* Runs `action` on every item of an array, a thread each, for work that waits in the kernel. */
void parallel_for_each(void *items, size_t count, size_t item_bytes, void (*action)(void *item));

#endif
