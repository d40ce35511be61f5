/*
 * Holds a command's descendants while they load code, so that probes can be placed before it runs.
 * A process of commbpf's own does so with ptrace; however that ends, they all go on.
 */
#ifndef TARGET_HOLD_H
#define TARGET_HOLD_H

#include <sys/types.h>

#include "target/process.h"
#include "util/base.h"

struct hold {
	pid_t holder;
	int socket; /* readable when a process is waiting; -1 if nothing is held */
};

/* `child` must not have called exec yet. Sets errno if it fails. */
bool hold_start(struct hold *hold, pid_t child);

enum { HOLD_FINISHED = 0, HOLD_GAVE_UP = -1 };

/* Returns the pid of the process that is waiting, or else why the hold has stopped. */
pid_t hold_next(struct hold *hold);

/* For a caller that will not go on to hear that from hold_next(). */
bool hold_has_given_up(const struct hold *hold);

/* Whether that process still is. The holder waits for commbpf only so long. */
bool hold_is_waiting(const struct hold *hold);

/* Whether the process is stopped where it maps code, though its turn may be yet to come. */
bool hold_is_keeping(const struct hold *hold, const struct process *process);

/* Lets it go on. Once it is `probed`, it is left alone from the end of its loading. */
void hold_release(const struct hold *hold, bool probed);

void hold_stop(struct hold *hold);

#endif
