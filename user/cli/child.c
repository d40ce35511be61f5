#include "cli/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/caller.h"

static _Noreturn void run(char *const *command, int gate)
{
	bool under_sudo = caller_name();
	char nothing;

	if (!caller_become_for_good()) {
		say("cannot act as the user who ran sudo: %s", strerror(errno));
		_exit(EXIT_ONLY_COMMBPF_FAILED);
	}
	while (read(gate, &nothing, 1) < 0 && errno == EINTR)
		;
	execvp(command[0], command);

	bool missing = errno == ENOENT;

	say("cannot run %s: %s%s", command[0], strerror(errno),
	    missing && under_sudo ? "; sudo resets PATH, so try -- env \"PATH=$PATH\" COMMAND"
				  : "");
	_exit(missing ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

bool child_prepare(struct child *child, char *const *command, struct error *error)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return fail(error, "cannot make a pipe: %s", strerror(errno));
	*child = (struct child){ .pid = fork(), .gate = ends[1] };
	if (!child->pid) {
		close(ends[1]);
		run(command, ends[0]);
	}
	close(ends[0]);
	return child->pid > 0 || fail(error, "cannot start a process: %s", strerror(errno));
}

void child_start(struct child *child)
{
	close(child->gate);
	child->gate = -1;
}

void child_cancel(struct child *child)
{
	kill(child->pid, SIGKILL);
	child_wait(child);
	child->status = 0;
}

static bool reap(struct child *child, int options)
{
	int status;

	if (!child->ended && waitpid(child->pid, &status, options) == child->pid) {
		child->ended = true;
		child->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	}
	return child->ended;
}

bool child_has_ended(struct child *child)
{
	return reap(child, WNOHANG);
}

int child_wait(struct child *child)
{
	reap(child, 0);
	return child->status;
}
