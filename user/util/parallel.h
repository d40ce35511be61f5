#ifndef UTIL_PARALLEL_H
#define UTIL_PARALLEL_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* Starts a thread with a small stack that takes no signal, which leaves those to the main one. */
bool parallel_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* Runs `action` on every item of an array, a thread each, for work that waits in the kernel. */
void parallel_for_each(void *items, size_t count, size_t item_bytes, void (*action)(void *item));

#endif
