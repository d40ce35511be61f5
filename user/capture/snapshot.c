#include "capture/snapshot.h"

#include <errno.h>
#include <string.h>

#include "capture/watch.h"
#include "target/family.h"
#include "target/launcher.h"
#include "util/host.h"
#include "util/parallel.h"
#include "util/text.h"

#define SEARCH_NS NS_PER_S
#define LONGEST_SEARCH_NS (60 * NS_PER_S)
#define FIRST_PAUSE_NS (100 * NS_PER_MS)
#define LONGEST_PAUSE_NS (500 * NS_PER_MS)

struct member {
	struct watch watch; /* first, so that a pointer to either serves */
	struct trace_process description;
	use_list uses;
};

struct snapshot {
	struct family family;
	struct inventory inventory;
	struct trace_start start;
	VECTOR(struct member *) members;
	VECTOR(struct error) warnings;
	size_t unreadable;
	int64_t read_ns; /* the end of the latest reading */
};

static struct member *new_member(struct snapshot *snapshot, const struct process *process,
				 struct process_stat stat)
{
	struct launch launch = launcher_describe(process);
	struct member *member = NEW(struct member);

	member->watch = watch_new(process->pid, stat, launch.job);
	member->watch.may_pause = true;
	member->watch.search_ns = SEARCH_NS;
	member->description = (struct trace_process){
		.pid = process->pid,
		.world_rank = launch.world_rank,
		.world_size = launch.world_size,
		.job = launch.job,
		.slurm_job = launch.slurm_job,
		.command = process_command(process),
		.pod = must(strdup(launch.pod)),
	};
	return *vector_push(&snapshot->members, member);
}

static void free_member(struct member *member)
{
	watch_free(&member->watch);
	use_list_free(&member->uses);
	free((char *)member->description.command);
	free((char *)member->description.pod);
	free(member);
}

static bool is_readable(const struct library_use *use)
{
	return use->file->build && use->file->library->read_state;
}

static bool on_change(void *context, struct relative *relative)
{
	struct snapshot *snapshot = context;
	use_list uses = { 0 };
	int failure = inventory_list(&snapshot->inventory, &relative->process, &uses);
	struct member *member = NULL;

	snapshot->unreadable += failure == EACCES || failure == EPERM;
	vector_for_each(&uses, use) {
		if (is_readable(use)) {
			member = member ?: new_member(snapshot, &relative->process, relative->stat);
			watch_add(&member->watch, use);
		} else if (use->file->refusal && !use->file->mentioned) {
			fail(vector_push(&snapshot->warnings, { "" }),
			     "cannot read %s in process %d: %s", use->path, relative->process.pid,
			     use->file->refusal);
			use->file->mentioned = true;
		}
	}
	relative->data = member;
	if (member)
		member->uses = uses;
	else
		use_list_free(&uses);
	return true;
}

static void on_end(void *context, struct relative *relative, bool exited)
{
	(void)context, (void)relative, (void)exited;
}

static bool have_one_name(const struct process *a, const struct process *b)
{
	char names[2][THREAD_NAME_BYTES + 1] = { "", "?" };

	for (size_t i = 0; i < 2; i++) {
		FILE *file = process_open_file(i ? b : a, "comm");

		if (file) {
			(void)!fgets(names[i], sizeof(names[i]), file);
			fclose(file);
		}
	}
	return strcmp(names[0], names[1]) == 0;
}

/* A zombie has no memory left. It is taken for a rank if a rank has its parent and its name. */
static void add_if_dead_rank(struct snapshot *snapshot, const struct process *process,
			     size_t living)
{
	struct process_stat stat = process_stat(process);

	for (size_t i = 0; stat.exited && i < living; i++) {
		const struct member *sibling = snapshot->members.items[i];

		if (sibling->watch.stat.parent != stat.parent || sibling->watch.is_dormant ||
		    !family_find(&snapshot->family, stat.parent) ||
		    !have_one_name(process,
				   &family_find(&snapshot->family, sibling->watch.pid)->process))
			continue;

		struct member *member = new_member(snapshot, process, stat);

		member->description.job = sibling->description.job;
		member->description.world_size = sibling->description.world_size;
		vector_for_each(&sibling->uses, use)
			watch_add(&member->watch, use);
		watch_read(&member);
		return;
	}
}

static void add_dead_ranks(struct snapshot *snapshot)
{
	size_t living = snapshot->members.count;
	struct process process;
	pid_list pids = { 0 };

	process_list_all(&pids);
	vector_for_each(&pids, pid)
		if (!family_find(&snapshot->family, *pid) && process_open(&process, *pid)) {
			add_if_dead_rank(snapshot, &process, living);
			process_close(&process);
		}
	free(pids.items);
}

static void read_all(struct snapshot *snapshot)
{
	parallel_for_each(snapshot->members.items, snapshot->members.count,
			  sizeof(*snapshot->members.items), watch_read);
	snapshot->read_ns = clock_ns(CLOCK_MONOTONIC);
}

/* Processes of unknown rank come last. */
static int compare_members(const void *left, const void *right)
{
	const struct trace_process *a = &(*(struct member *const *)left)->description;
	const struct trace_process *b = &(*(struct member *const *)right)->description;

	if (a->world_rank != b->world_rank)
		return (unsigned)a->world_rank < (unsigned)b->world_rank ? -1 : 1;
	return a->pid - b->pid;
}

/* Drops the forks that do not use what they have inherited, and numbers the rest. */
static void settle(struct snapshot *snapshot)
{
	size_t kept = 0;

	if (snapshot->members.count)
		qsort(snapshot->members.items, snapshot->members.count,
		      sizeof(*snapshot->members.items), compare_members);
	vector_for_each(&snapshot->members, entry) {
		struct member *member = *entry;

		snapshot->unreadable += member->watch.is_denied;
		if (member->watch.is_dormant || member->watch.is_denied) {
			free_member(member);
			continue;
		}
		snapshot->members.items[kept++] = member;
		member->watch.number = member->description.number = kept;
	}
	snapshot->members.count = kept;
}

static bool explain_absence(const struct snapshot *snapshot, struct error *error)
{
	if (snapshot->warnings.count)
		return fail(error, "%s", snapshot->warnings.items->text);
	return fail(error, "no supported library in %s; give the pid of a rank or of its launcher",
		    snapshot->family.everyone ? "any process"
					      : "those processes or their descendants");
}

static bool find_job(struct snapshot *snapshot, const pid_list *roots, struct error *error)
{
	if (!family_open(&snapshot->family, roots,
			 (struct family_observer){ on_change, on_end, snapshot }, error))
		return false;
	family_scan(&snapshot->family);
	vector_for_each(&snapshot->members, member) {
		struct watch *watch = &(*member)->watch;
		const struct relative *parent = family_find(&snapshot->family, watch->stat.parent);

		watch->is_fork = watch->stat.only_forked && parent && parent->data;
	}
	read_all(snapshot);
	add_dead_ranks(snapshot);
	settle(snapshot);
	if (snapshot->unreadable)
		fail(vector_push(&snapshot->warnings, { "" }),
		     "no permission to read %zu process%s; run commbpf as the job's user where "
		     "kernel.yama.ptrace_scope is 0, or with sudo",
		     snapshot->unreadable, snapshot->unreadable == 1 ? "" : "es");
	return snapshot->members.count || explain_absence(snapshot, error);
}

struct snapshot *snapshot_new(const pid_list *roots, int64_t stuck_after_ns, struct error *error)
{
	struct snapshot *snapshot = NEW(struct snapshot);

	snapshot->inventory = inventory_new((struct request){ .detail = DETAIL_COLL });
	snapshot->start =
		(struct trace_start){ clock_ns(CLOCK_REALTIME), clock_ns(CLOCK_MONOTONIC),
				      .detail = DETAIL_PROXY, .stuck_after_ns = stuck_after_ns };
	if (find_job(snapshot, roots, error))
		return snapshot;
	snapshot_free(snapshot);
	return NULL;
}

/* Ranks of one host wait for each other with no proxy op, so only their counts show it. */
static bool has_laggard(const struct snapshot *snapshot)
{
	struct table leaders = TABLE_OF(uint64_t);
	bool found = false;

	vector_for_each(&snapshot->members, member)
		vector_for_each(&(*member)->watch.libraries, watched)
			vector_for_each(&watched->items, item) {
				if (item->state.launched == UNKNOWN || !item->state.has_comm)
					continue;

				const struct reading_item *other =
					table_get(&leaders, &item->state.comm);

				if (other && other->state.launched != item->state.launched)
					found |= !(other->state.launched < item->state.launched
							   ? other
							   : item)
							  ->has_moved;
				if (!other || other->state.launched < item->state.launched)
					table_put(&leaders, &item->state.comm, item);
			}
	table_clear(&leaders, NULL);
	return found;
}

static bool any(const struct snapshot *snapshot, bool (*holds)(const struct watch *))
{
	vector_for_each(&snapshot->members, member)
		if (holds(&(*member)->watch))
			return true;
	return false;
}

void snapshot_watch(struct snapshot *snapshot, const volatile sig_atomic_t *stop_asked)
{
	int64_t pause_ns = FIRST_PAUSE_NS;

	while (!*stop_asked && any(snapshot, watch_is_searching) &&
	       snapshot->read_ns - snapshot->start.monotonic_ns < LONGEST_SEARCH_NS)
		read_all(snapshot);

	int64_t until_ns = snapshot->read_ns + snapshot->start.stuck_after_ns, wake_ns;

	do {
		wake_ns = MIN(clock_ns(CLOCK_MONOTONIC) + pause_ns, until_ns);
		pause_ns = MIN(pause_ns * 3 / 2, LONGEST_PAUSE_NS);
		while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
				       &(struct timespec){ wake_ns / NS_PER_S, wake_ns % NS_PER_S },
				       NULL) == EINTR &&
		       !*stop_asked)
			continue;
		read_all(snapshot);
	} while (!*stop_asked && wake_ns < until_ns &&
		 (any(snapshot, watch_is_waiting) || has_laggard(snapshot)));
}

static void announce(const struct member *member, const struct sink *sink)
{
	VECTOR(struct trace_library) used = { 0 };
	struct trace_process process = member->description;
	struct host_name host = host_name();

	vector_for_each(&member->uses, use)
		if (is_readable(use))
			vector_push(&used, { use->file->library->name, use->file->build->version,
					     use->path });
	process.host = host.text;
	process.libraries = used.items;
	process.library_count = used.count;
	sink_deliver(sink, (struct event){ EVENT_PROCESS, .process = &process });
	vector_for_each(&used, library) {
		struct trace_attach attach = { process.number, 0,  *library,
					       DETAIL_STATE,   "", UNKNOWN };

		sink_deliver(sink, (struct event){ EVENT_ATTACH, .attach = &attach });
	}
	free(used.items);
}

void snapshot_deliver(const struct snapshot *snapshot, struct sink sink)
{
	struct timeline timeline = { .sink = sink, .origin_ns = snapshot->start.monotonic_ns };
	struct trace_end end = { .time_ns = snapshot->read_ns - timeline.origin_ns,
				 .reason = REASON_SNAPSHOT };

	sink_deliver(&sink, (struct event){ EVENT_START, .start = &snapshot->start });
	vector_for_each(&snapshot->warnings, cause)
		sink_deliver(&sink,
			     (struct event){ EVENT_WARNING, .warning = &(struct trace_warning){
								    0, text_clean(cause->text) } });
	vector_for_each(&snapshot->members, member) {
		announce(*member, &sink);
		watch_deliver(&(*member)->watch, &timeline, snapshot->read_ns);
		watch_deliver_spans(&(*member)->watch, &timeline, snapshot->read_ns);
	}
	sink_deliver(&sink, (struct event){ EVENT_END, .end = &end });
}

void snapshot_free(struct snapshot *snapshot)
{
	vector_for_each(&snapshot->members, member)
		free_member(*member);
	free(snapshot->members.items);
	free(snapshot->warnings.items);
	family_free(&snapshot->family);
	inventory_free(&snapshot->inventory);
	free(snapshot);
}
