#include "util/confine.h"

#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MOST_WALL_S = 20, NOBODY = 65534 };
#define MOST_HEAP_BYTES (UINT64_C(2) << 30)

void confine(const int *fds, size_t count, unsigned cpu_s)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setrlimit(RLIMIT_CPU, &(struct rlimit){ cpu_s, cpu_s });
#ifndef SANITIZED /* ASan's shadow memory counts as data. */
	setrlimit(RLIMIT_DATA, &(struct rlimit){ MOST_HEAP_BYTES, MOST_HEAP_BYTES });
#endif
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	alarm(MOST_WALL_S);
	for (size_t i = 0; i < count; i++)
		if (dup2(fds[i], i) < 0)
			close(i);
	/* Its copies of the links would keep the probes in place. */
	closefrom(count);
}

void confine_leave_root(void)
{
	(void)!setresuid(NOBODY, NOBODY, NOBODY);
	/* A change of user clears this. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}
