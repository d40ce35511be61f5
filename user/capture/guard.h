/*
 * Removes a process's probes as soon as they have spent its budget. It has a thread of its own, as
 * the capture's can be busy for seconds, examining a library.
 */
#ifndef CAPTURE_GUARD_H
#define CAPTURE_GUARD_H

#include "capture/taps.h"

struct guard;

/* Sets errno if it fails. */
struct guard *guard_new(void);

/* The map that goes into each library's ALARM_RING. */
int guard_alarm_ring(const struct guard *guard);

/* A tap is watched from before it starts until it is freed. */
void guard_watch(struct guard *guard, struct tap *tap);
void guard_forget(struct guard *guard, const struct tap *tap);

void guard_free(struct guard *guard);

#endif
