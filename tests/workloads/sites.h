/* Lets a workload write down where it makes each call, as the compiler sees it. */
#ifndef SITES_H
#define SITES_H

#include <stdio.h>

/* The call comes last, so that the instruction after it belongs to another line. */
#define NOTED(name, ...) \
	(printf("site %s %s %d %s\n", #name, __FILE__, __LINE__, __func__), name(__VA_ARGS__))

#endif
