#ifndef UTIL_CPU_TIME_H
#define UTIL_CPU_TIME_H

#include <sys/resource.h>

#include "util/base.h"

/* Of those that have been waited for. */
static inline int64_t children_cpu_ns(void)
{
	struct rusage children;

	getrusage(RUSAGE_CHILDREN, &children);
	return (children.ru_utime.tv_sec + children.ru_stime.tv_sec) * NS_PER_S +
	       (children.ru_utime.tv_usec + children.ru_stime.tv_usec) * 1000;
}

#endif
