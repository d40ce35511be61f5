/*
 * A pause is PTRACE_SEIZE and PTRACE_INTERRUPT, which send no signal. The kernel undoes both when
 * the tracer ends, however it ends.
 */
#include "target/threads.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "target/thread_sample.h"
#include "util/parallel.h"

#define PATIENCE_NS (200 * NS_PER_MS)

enum { ATTEMPTS = 3 };

void threads_list(const struct process *process, pid_list *tids)
{
	int fd = openat(process->directory, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *tasks = fd < 0 ? NULL : must(fdopendir(fd));

	for (const struct dirent *entry; tasks && (entry = readdir(tasks));)
		if (atoi(entry->d_name) > 0)
			vector_push(tids, atoi(entry->d_name));
	if (tasks)
		closedir(tasks);
}

static char *read_text(const struct process *process, pid_t tid, const char *name, char *text,
		       size_t size)
{
	snprintf(text, size, "task/%d/%s", tid, name);

	int fd = openat(process->directory, text, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? 0 : read(fd, text, size - 1);

	text[MAX(length, 0)] = '\0';
	if (fd >= 0)
		close(fd);
	return text;
}

/* One more than how often it has left a CPU; 0 if it has ended. */
static uint64_t count_switches(const struct process *process, pid_t tid)
{
	static const char key[] = "voluntary_ctxt_switches:";
	char text[8192];
	uint64_t count = 1;

	if (!*read_text(process, tid, "status", text, sizeof(text)) || strstr(text, "\nState:\tZ"))
		return 0;
	for (const char *at = text; (at = strstr(at, key)); at++)
		count += strtoull(at + strlen(key), NULL, 10);
	return count;
}

/* The file ends in the stack pointer and the program counter, unless the thread is running. */
static bool read_resting(const struct process *process, pid_t tid, struct registers *registers)
{
	char text[256],
		*last = strrchr(read_text(process, tid, "syscall", text, sizeof(text)), ' ');

	*registers = (struct registers){ .known = 1u << machine_stack_register };
	if (!last)
		return false;
	*last = '\0';
	registers->pc = strtoull(last + 1, NULL, 16);
	registers->values[machine_stack_register] = strtoull(strrchr(text, ' ') ?: "", NULL, 16);
	return true;
}

struct job {
	const struct thread_source *source;
	struct thread_copy copy;
	void *stack;
	size_t room;
};

static void copy_stack(struct job *job)
{
	uint64_t top = job->copy.registers.values[machine_stack_register];
	const struct region *region = memory_region_at(job->source->regions, top);
	struct memory memory = memory_of(job->source->process->pid);

	job->copy.bytes =
		region ? memory.read(&memory, top, job->stack, MIN(region->end - top, job->room))
		       : 0;
}

static void copy_resting(struct job *job)
{
	const struct process *process = job->source->process;
	struct thread_copy *copy = &job->copy;
	struct registers later;

	copy->rest = count_switches(process, copy->tid);
	copy->gone = !copy->rest;
	if (copy->gone || !read_resting(process, copy->tid, &copy->registers))
		return;
	copy_stack(job);
	copy->copied = read_resting(process, copy->tid, &later) && later.pc == copy->registers.pc &&
		       later.values[machine_stack_register] ==
			       copy->registers.values[machine_stack_register];
}

/* The stop is never reaped. If it is for a signal, that then outlives a tracer that is killed. */
static bool wait_for_stop(pid_t tid, siginfo_t *stop)
{
	int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
	sigset_t child;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	do {
		stop->si_pid = 0;
		if (waitid(P_PID, tid, stop, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL))
			return false;
		if (stop->si_pid)
			return stop->si_code == CLD_TRAPPED;
		sigtimedwait(&child, NULL, &(struct timespec){ .tv_nsec = NS_PER_MS });
	} while (clock_ns(CLOCK_MONOTONIC) < deadline_ns);
	return false;
}

/* On a thread of its own: only a tracer's end releases a thread that has yet to stop. */
static void *copy_paused(void *argument)
{
	struct job *job = argument;
	pid_t tid = job->copy.tid;
	siginfo_t stop;

	if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) ||
	    !count_switches(job->source->process, tid) || /* the id may be another's by now */
	    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) || !wait_for_stop(tid, &stop))
		return NULL;
	job->copy.copied = machine_get_registers(tid, &job->copy.registers);
	copy_stack(job);
	ptrace(PTRACE_DETACH, tid, NULL, (long)(stop.si_status >> 8 ? 0 : stop.si_status));
	return NULL;
}

/* A sample holds the innermost frames, which are those that change from moment to moment. */
static void copy_sampled(struct job *job)
{
	struct thread_sample sample;

	/* The id may have been another's. */
	job->copy.copied = thread_sample_take(job->copy.tid, &sample) &&
			   count_switches(job->source->process, job->copy.tid);
	if (!job->copy.copied)
		return;
	job->copy.registers = sample.registers;
	copy_stack(job);
	memcpy(job->stack, sample.stack, MIN(sample.bytes, job->copy.bytes));
}

struct thread_copy thread_copy(const struct thread_source *source, pid_t tid, void *stack,
			       size_t room)
{
	struct job job = { source, { .tid = tid }, stack, room };
	pthread_t tracer;

	for (int i = 0; i < ATTEMPTS && !job.copy.copied && !job.copy.gone; i++)
		copy_resting(&job);
	if (job.copy.copied || job.copy.gone)
		return job.copy;
	job.copy.rest = 0;
	if (source->may_pause && parallel_start(&tracer, copy_paused, &job))
		pthread_join(tracer, NULL);
	else if (source->may_sample)
		copy_sampled(&job);
	if (!job.copy.copied) {
		job.copy.bytes = 0;
		job.copy.gone = !count_switches(source->process, tid);
	}
	return job.copy;
}
