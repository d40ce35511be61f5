/* The COMMAND of `commbpf -- COMMAND`. */
#ifndef CLI_CHILD_H
#define CLI_CHILD_H

#include <sys/types.h>

#include "util/base.h"

enum { EXIT_ONLY_COMMBPF_FAILED = 125, EXIT_CANNOT_RUN, EXIT_NOT_FOUND };

struct child {
	pid_t pid;
	int gate; /* it calls exec once this is closed, however that comes about */
	bool ended;
	int status; /* as a shell would give it */
};

/* Call this before changing any signal or limit, which the command would inherit. */
bool child_prepare(struct child *child, char *const *command, struct error *error);

void child_start(struct child *child);

/* For a child that has not been started. */
void child_cancel(struct child *child);

bool child_has_ended(struct child *child);
int child_wait(struct child *child);

#endif
