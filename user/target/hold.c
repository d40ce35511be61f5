/*
 * From each fork or exec, a process's main thread is stopped at every system call, and reported
 * when one maps code. It is let go for good once it has a library with probes, or has made so many
 * calls that it seems to have no use for one.
 *
 * Nothing is written to a process and no signal is sent, so there is nothing to undo.
 */
#include "target/hold.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/table.h"

enum { MOST_STEPPED_CALLS = 50000, PATIENCE_S = 2, MOST_WAITS = 5, SYSCALL_STOP = SIGTRAP | 0x80 };

struct tracee {
	int calls_left;
	bool mapping_code, probed;
};

static bool is_commbpf_stopped(void)
{
	struct process commbpf;

	if (!process_open(&commbpf, getppid()))
		return true;

	bool stopped = process_stat(&commbpf).stopped;

	process_close(&commbpf);
	return stopped;
}

/*
 * The holder soon gives up on a commbpf that has been stopped. One that runs gets longer, since
 * placing classic probes waits until those of processes that have ended are gone.
 */
static bool report(int socket, pid_t pid)
{
	bool probed;

	if (send(socket, &pid, sizeof(pid), MSG_NOSIGNAL) < 0)
		_exit(EXIT_FAILURE);
	for (int waits = 1; recv(socket, &probed, sizeof(probed), 0) != sizeof(probed); waits++)
		if (waits == MOST_WAITS || is_commbpf_stopped())
			_exit(EXIT_FAILURE);
	return probed;
}

/* Those of its start too, since a library can be linked into the program itself. */
static bool is_a_loaders_call(uint64_t number)
{
	static const uint64_t numbers[] = { SYS_openat,	    SYS_read,	  SYS_pread64,
					    SYS_newfstatat, SYS_fstat,	  SYS_close,
					    SYS_mmap,	    SYS_munmap,	  SYS_brk,
					    SYS_getcwd,	    SYS_mprotect, SYS_access,
					    SYS_arch_prctl, SYS_readlink, SYS_readlinkat,
					    SYS_stat,	    SYS_uname };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (numbers[i] == number)
			return true;
	return false;
}

/* Returns whether to go on holding the process. */
static bool on_syscall(int socket, pid_t pid, struct tracee *tracee)
{
	struct __ptrace_syscall_info call = { 0 };

	ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof(call), &call);
	if (call.op != PTRACE_SYSCALL_INFO_ENTRY) {
		if (tracee->mapping_code)
			tracee->probed = report(socket, pid);
		tracee->mapping_code = false;
		return true;
	}
	tracee->mapping_code = call.entry.nr == SYS_mmap && call.entry.args[2] & PROT_EXEC &&
			       !(call.entry.args[3] & MAP_ANONYMOUS);
	/* A process can have only one tracer, and this one wants a debugger or a leak checker. */
	if ((call.entry.nr == SYS_ptrace && call.entry.args[0] == PTRACE_TRACEME) ||
	    (call.entry.nr == SYS_prctl && call.entry.args[0] == PR_SET_PTRACER) ||
	    !tracee->calls_left--)
		return false;
	return !tracee->probed || is_a_loaders_call(call.entry.nr);
}

static void on_stop(int socket, struct table *tracees, pid_t pid, int status)
{
	uint64_t key = pid;
	bool is_new = !table_get(tracees, &key);
	struct tracee *tracee = table_obtain(tracees, &key, sizeof(*tracee));
	int event = status >> 8, signal = status & 0xff;

	if (is_new || event == PTRACE_EVENT_EXEC)
		*tracee = (struct tracee){ .calls_left = MOST_STEPPED_CALLS };
	if (event == PTRACE_EVENT_EXEC)
		tracee->probed = report(socket, pid);

	if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
		/* Job control has stopped it, and will continue it. */
		ptrace(PTRACE_LISTEN, pid, 0, 0);
	} else if (signal == SYSCALL_STOP && !on_syscall(socket, pid, tracee)) {
		ptrace(PTRACE_DETACH, pid, 0, 0);
		free(table_take(tracees, &key));
	} else if (event || signal == SYSCALL_STOP) {
		ptrace(PTRACE_SYSCALL, pid, 0, 0);
	} else {
		ptrace(PTRACE_SYSCALL, pid, 0, signal);
	}
}

static _Noreturn void hold_descendants(int socket, pid_t child)
{
	struct table tracees = TABLE_OF(uint64_t);
	siginfo_t change;

	/* The terminal's signals are for the command. */
	setsid();
	setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_sec = PATIENCE_S },
		   sizeof(struct timeval));

	int failure = ptrace(PTRACE_SEIZE, child, 0,
			     PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK |
				     PTRACE_O_TRACEVFORK)
			      ? errno
			      : 0;

	send(socket, &failure, sizeof(failure), MSG_NOSIGNAL);
	/* With WNOWAIT, a signal on its way to a tracee still arrives if the holder dies now. */
	while (!waitid(P_ALL, 0, &change, WEXITED | WSTOPPED | __WALL | WNOWAIT))
		if (change.si_code == CLD_TRAPPED) {
			on_stop(socket, &tracees, change.si_pid, change.si_status);
		} else {
			waitpid(change.si_pid, NULL, __WALL);
			free(table_take(&tracees, &(uint64_t){ change.si_pid }));
		}
	_exit(EXIT_SUCCESS);
}

bool hold_start(struct hold *hold, pid_t child)
{
	pid_t parent = getpid();
	int ends[2], failure = ECHILD;

	*hold = (struct hold){ .socket = -1 };
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return false;
	*hold = (struct hold){ fork(), ends[0] };
	if (!hold->holder) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (getppid() != parent)
			_exit(EXIT_SUCCESS);
		dup2(ends[1], STDIN_FILENO);
		closefrom(STDIN_FILENO + 1);
		hold_descendants(STDIN_FILENO, child);
	}
	close(ends[1]);
	if (recv(hold->socket, &failure, sizeof(failure), 0) > 0 && !failure)
		return true;
	hold_stop(hold);
	errno = failure;
	return false;
}

pid_t hold_next(struct hold *hold)
{
	pid_t pid;

	if (recv(hold->socket, &pid, sizeof(pid), 0) == sizeof(pid))
		return pid;

	int status = 0;

	waitpid(hold->holder, &status, 0);
	hold->holder = 0;
	hold_stop(hold);
	return status ? HOLD_GAVE_UP : HOLD_FINISHED;
}

bool hold_has_given_up(const struct hold *hold)
{
	siginfo_t end = { 0 };

	return hold->socket >= 0 && hold->holder > 0 &&
	       !waitid(P_PID, hold->holder, &end, WEXITED | WNOHANG | WNOWAIT) && end.si_status;
}

bool hold_is_waiting(const struct hold *hold)
{
	return !poll(&(struct pollfd){ hold->socket, POLLIN, 0 }, 1, 0);
}

bool hold_is_keeping(const struct hold *hold, const struct process *process)
{
	FILE *file = hold->socket >= 0 && process_stat(process).trapped
			     ? process_open_file(process, "syscall")
			     : NULL;
	char text[16] = "";

	if (!file)
		return false;

	bool is_mapping = fgets(text, sizeof(text), file) && strtol(text, NULL, 10) == SYS_mmap;

	fclose(file);
	return is_mapping;
}

void hold_release(const struct hold *hold, bool probed)
{
	send(hold->socket, &probed, sizeof(probed), MSG_NOSIGNAL);
}

void hold_stop(struct hold *hold)
{
	if (hold->socket < 0)
		return;
	if (hold->holder > 0) {
		kill(hold->holder, SIGKILL);
		waitpid(hold->holder, NULL, 0);
	}
	close(hold->socket);
	hold->socket = -1;
}
