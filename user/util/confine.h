/* For a forked child that parses another user's file, where a crash or a loop must do no harm. */
#ifndef UTIL_CONFINE_H
#define UTIL_CONFINE_H

#include <stddef.h>

/* Limits its time and memory. `fds` become descriptors 0 and on, and all others are closed. */
void confine(const int *fds, size_t count, unsigned cpu_s);

/* Once the files are open. This does nothing where there is no user nobody. */
void confine_leave_root(void);

#endif
