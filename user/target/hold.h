/*
 * Holds a command's descendants while they load code, so that probes can be placed before it runs.
 * A process of commbpf's own does so with ptrace; however that ends, they all go on.
 */
#ifndef TARGET_HOLD_H
#define TARGET_HOLD_H

#include <sys/types.h>

#include "util/base.h"

struct hold {
	pid_t holder;
	int socket; /* readable when a process is waiting; -1 if nothing is held */
};

/* `child` must not have called exec yet. Sets errno if it fails. */
bool hold_start(struct hold *hold, pid_t child);

/* Returns the pid of the process that is waiting, or 0, having stopped, if the holder has gone. */
pid_t hold_next(struct hold *hold);

/* Lets it go on. Once it is `probed`, it is left alone from the end of its loading. */
void hold_release(const struct hold *hold, bool probed);

void hold_stop(struct hold *hold);

#endif
