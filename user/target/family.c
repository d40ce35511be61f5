#include "target/family.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Past this many new pids, listing /proc is quicker than trying each. */
enum { MOST_PIDS_TO_TRY = 4096 };

/* When following the whole node, a process that has long loaded nothing is looked at less often. */
#define SETTLED_AFTER_NS (10 * NS_PER_S)
#define SETTLED_PERIOD_NS NS_PER_S

struct candidate {
	pid_t pid;
	struct process_stat stat;
};

const struct relative *family_find(const struct family *family, pid_t pid)
{
	return table_get(&family->members, &(uint64_t){ pid });
}

static int64_t start_time_ns(const struct process_stat *stat)
{
	int64_t since_boot_ns = stat->start_ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));

	return since_boot_ns - clock_ns(CLOCK_BOOTTIME) + clock_ns(CLOCK_MONOTONIC);
}

static struct relative *admit(struct family *family, struct process process,
			      struct process_stat stat)
{
	struct relative *relative =
		table_obtain(&family->members, &(uint64_t){ process.pid }, sizeof(*relative));

	*relative = (struct relative){ process, stat, .unchanged_ns = start_time_ns(&stat),
				       .unreported = true };
	return relative;
}

static void release(void *value)
{
	struct relative *relative = value;

	process_close(&relative->process);
	free(relative);
}

static bool belongs(const struct family *family, pid_t pid, const struct process_stat *stat)
{
	if (stat->exited || stat->is_thread || stat->in_kernel || pid == getpid() ||
	    stat->parent == getpid())
		return false;
	/* An orphan has lost its parent, but still names the leader of its session or group. */
	return family->everyone || family_find(family, stat->parent) ||
	       family_find(family, stat->session) ||
	       (stat->parent == 1 && family_find(family, stat->group));
}

/* Gives the process's stat in `candidate` if it is there but does not belong. */
static bool consider(struct family *family, struct candidate *candidate)
{
	struct process process;

	candidate->stat.exited = true;
	if (family_find(family, candidate->pid) || !process_open(&process, candidate->pid))
		return false;
	candidate->stat = process_stat(&process);
	if (belongs(family, candidate->pid, &candidate->stat))
		return admit(family, process, candidate->stat);
	process_close(&process);
	return false;
}

/* Pids wrap around, so a child may be listed before its parent. */
static void consider_all(struct family *family)
{
	VECTOR(struct candidate) others = { 0 };
	pid_list pids = { 0 };

	process_list_all(&pids);
	vector_for_each(&pids, pid) {
		struct candidate candidate = { .pid = *pid };

		if (!consider(family, &candidate))
			vector_push(&others, candidate);
	}
	for (size_t before = 0; before != family->members.count;) {
		before = family->members.count;
		vector_for_each(&others, other)
			if (belongs(family, other->pid, &other->stat))
				consider(family, other);
	}
	free(others.items);
	free(pids.items);
}

static pid_t newest_pid(const struct family *family)
{
	char text[128];
	ssize_t length = pread(family->load_average, text, sizeof(text) - 1, 0);

	text[MAX(length, 0)] = '\0';
	return atoi(strrchr(text, ' ') ?: "");
}

/* A pid is given out before its process shows in /proc, so each is tried again a few times. */
static void consider_new(struct family *family)
{
	static const size_t scans_ago[] = { 0, 1, 4, 16 };
	pid_t *newest = family->newest_pids;

	newest[++family->scans % FAMILY_HISTORY] = newest_pid(family);
	for (size_t i = 0; i < ARRAY_SIZE(scans_ago); i++) {
		pid_t last = newest[(family->scans - scans_ago[i]) % FAMILY_HISTORY];
		pid_t first = newest[(family->scans - scans_ago[i] - 1) % FAMILY_HISTORY] + 1;

		if (last + 1 < first || last - first > MOST_PIDS_TO_TRY)
			consider_all(family);
		else
			for (pid_t pid = first; pid <= last; pid++)
				consider(family, &(struct candidate){ .pid = pid });
	}
}

static bool add_root(struct family *family, pid_t pid, struct error *error)
{
	struct process process;

	if (family_find(family, pid))
		return true;
	if (!process_open(&process, pid) && errno != ENOENT && errno != ESRCH)
		return fail(error, "cannot open process %d: %s", pid, strerror(errno));

	struct process_stat stat = process_stat(&process);

	if (!stat.exited && !stat.is_thread)
		return admit(family, process, stat);
	if (process.stat >= 0)
		process_close(&process);
	if (stat.exited)
		return fail(error, "no such process: %d; find the job's pid with ps or nvidia-smi",
			    pid);
	return fail(error, "%d is a thread; give the pid of its process", pid);
}

/* As after `unshare --pid` or `nsenter --pid`, when /proc has not been mounted anew. */
static bool proc_is_foreign(void)
{
	char self[16] = "";

	return readlink("/proc/self", self, sizeof(self) - 1) < 0 || atoi(self) != getpid();
}

bool family_open(struct family *family, const pid_list *roots, struct family_observer observer,
		 struct error *error)
{
	*family = (struct family){
		.observer = observer,
		.everyone = !roots->count,
		.members = TABLE_OF(uint64_t),
		.load_average = open("/proc/loadavg", O_RDONLY | O_CLOEXEC),
	};
	if (proc_is_foreign())
		return fail(error, "/proc does not show this PID namespace; mount it anew");
	vector_for_each(roots, root)
		if (!add_root(family, *root, error))
			return false;

	pid_t newest = newest_pid(family);

	for (size_t i = 0; i < FAMILY_HISTORY; i++)
		family->newest_pids[i] = newest;
	consider_all(family);
	return true;
}

static bool has_execed(const struct process_stat *before, const struct process_stat *now)
{
	return (before->only_forked && !now->only_forked) ||
	       (before->stack_start && now->stack_start && before->stack_start != now->stack_start);
}

/* Returns false, having dropped it, if it has exited. */
static bool look_for_end(struct family *family, struct relative *relative, bool *remapped)
{
	const struct family_observer *observer = &family->observer;
	struct process_stat stat = process_stat(&relative->process);

	if (stat.exited || has_execed(&relative->stat, &stat)) {
		observer->on_end(observer->context, relative, stat.exited);
		relative->unreported = true;
	}
	if (stat.exited) {
		release(table_take(&family->members, &(uint64_t){ relative->process.pid }));
		return false;
	}
	*remapped = stat.virtual_bytes != relative->stat.virtual_bytes;
	relative->stat = stat;
	return true;
}

/* Each test is dearer than the one before, and reading the mappings is dearest. */
static bool refresh(struct family *family, struct relative *relative)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	bool remapped;

	if (!look_for_end(family, relative, &remapped))
		return false;
	/* A loader reserves a library's whole range first, and maps its code into that later. */
	if (remapped || relative->unreported || now_ns - relative->changed_ns < NS_PER_S) {
		uint64_t code_kib = process_code_kib(&relative->process);

		relative->unreported |= code_kib != relative->code_kib;
		relative->code_kib = code_kib;
	}
	if (remapped || relative->unreported)
		relative->changed_ns = now_ns;
	if (relative->unreported)
		relative->unreported =
			!family->observer.on_change(family->observer.context, relative);
	if (!relative->unreported)
		relative->unchanged_ns = now_ns;
	return true;
}

static bool is_due(const struct family *family, const struct relative *relative, int64_t now_ns)
{
	return !family->everyone || relative->data || relative->unreported ||
	       now_ns - relative->changed_ns < SETTLED_AFTER_NS ||
	       now_ns - relative->unchanged_ns >= SETTLED_PERIOD_NS;
}

static int compare_ages(const void *left, const void *right)
{
	const struct relative *a = *(void *const *)left, *b = *(void *const *)right;

	if (a->stat.start_ticks != b->stat.start_ticks)
		return a->stat.start_ticks < b->stat.start_ticks ? -1 : 1;
	return a->process.pid - b->process.pid;
}

/* Parents first. */
static void refresh_members(struct family *family, bool only_new)
{
	VECTOR(struct relative *) due = { 0 };
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct relative *member;

	table_for_each(&family->members, member)
		if (only_new ? !member->changed_ns : is_due(family, member, now_ns))
			vector_push(&due, member);
	if (due.count)
		qsort(due.items, due.count, sizeof(*due.items), compare_ages);
	vector_for_each(&due, relative)
		refresh(family, *relative);
	free(due.items);
}

/* Those that have exited go first, so that their pids make no stranger a descendant. */
void family_scan(struct family *family)
{
	refresh_members(family, false);
	consider_new(family);
	refresh_members(family, true);
}

struct relative *family_visit(struct family *family, pid_t pid)
{
	struct relative *relative = table_get(&family->members, &(uint64_t){ pid });
	struct process process;

	if (relative) {
		relative->unreported = true;
		if (refresh(family, relative))
			return relative;
	}
	if (!process_open(&process, pid))
		return NULL;
	relative = admit(family, process, process_stat(&process));
	return refresh(family, relative) ? relative : NULL;
}

void family_free(struct family *family)
{
	table_clear(&family->members, release);
	close(family->load_average);
}
