/*
 * No package has ComEx as a library, but NWChem has all of it linked in. Preloaded into NWChem,
 * this runs a workload in place of its main(), and binds the workload to NWChem's functions.
 * host.h gives their addresses, as `nm` shows them.
 */
#include <stdlib.h>
#include <sys/auxv.h>

#define BIND(name, address) \
	static void *find_##name(void) \
	{ \
		return (void *)(getauxval(AT_ENTRY) - HOST_ENTRY + (address)); \
	} \
	void name(void) __attribute__((ifunc("find_" #name), visibility("hidden")));

/* The linter has none. */
#if __has_include("host.h")
#include "host.h"
#endif

int workload_main(int argc, char **argv);

int __libc_start_main(void *host_main, int argc, char **argv)
{
	(void)host_main;
	exit(workload_main(argc, argv));
}
