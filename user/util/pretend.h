/* Hidden switches, so that tests can reach the paths of other kernels and builds on this one. */
#ifndef UTIL_PRETEND_H
#define UTIL_PRETEND_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* docs/architecture.md lists them. */
static inline bool pretending(const char *what)
{
	return strstr(getenv("COMMBPF_PRETEND") ?: "", what);
}

#endif
