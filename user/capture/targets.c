#include "capture/targets.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "target/launcher.h"
#include "util/host.h"
#include "util/parallel.h"
#include "util/text.h"

static struct error *omission(struct targets *targets)
{
	return vector_push(&targets->omissions, { "" });
}

static struct probes *probes_for(struct targets *targets, const struct library *library,
				 struct error *error)
{
	size_t index = 0;

	while (libraries[index] != library)
		index++;

	struct probes *probes = &targets->probes[index];

	return probes->object || probes_load(probes, library, kernel_uses_multi(&targets->kernel),
					     error)
		       ? probes
		       : NULL;
}

static struct target *new_target(struct targets *targets, struct relative *relative)
{
	const struct relative *parent = family_find(&targets->family, relative->stat.parent);
	const struct target *origin = parent && relative->stat.only_forked ? parent->data : NULL;
	struct target *target = NEW(struct target);
	struct launch launch = launcher_describe(&relative->process);

	target->commons = commons_new(launch.job);
	target->sites =
		call_sites_join(&targets->sites, &relative->process, &target->commons.origins);
	target->relative = relative;
	target->inherited = origin && origin->tap_count;
	target->description = (struct trace_process){
		.pid = relative->process.pid,
		.world_rank = launch.world_rank,
		.world_size = launch.world_size,
		.job = launch.job,
		.slurm_job = launch.slurm_job,
		.command = process_command(&relative->process),
		.pod = must(strdup(launch.pod)),
	};
	relative->data = target;
	return target;
}

static void release_if_unused(struct target *target)
{
	if (target->relative || target->tap_count)
		return;
	free((char *)target->description.command);
	free((char *)target->description.pod);
	call_sites_leave(target->sites);
	commons_free(&target->commons);
	free(target->files.items);
	free(target);
}

/* A new ring for each process while there can be more, and then the one with the fewest. */
static bool choose_ring(struct targets *targets, struct target *target, struct error *error)
{
	target->ring = 0;
	for (size_t ring = 0; ring < MAX_RINGS; ring++)
		if (targets->ring_users[ring] < targets->ring_users[target->ring])
			target->ring = ring;
	return target->ring < targets->rings->count || rings_add(targets->rings) ||
	       fail(error, "cannot make a ring buffer: %s", strerror(errno));
}

static bool add_tap(struct targets *targets, struct target *target, const struct library_use *use,
		    struct error *error)
{
	const struct relative *relative = target->relative;
	struct probes *probes = probes_for(targets, use->file->library, error);
	uint32_t number = 0;

	while (number < MAX_TAPS && targets->taps[number])
		number++;
	if (number == MAX_TAPS)
		return fail(error, "process %d is left out, as %d are traced already; name fewer",
			    relative->process.pid, MAX_TAPS);
	if (!probes || (!target->tap_count && !choose_ring(targets, target, error)))
		return false;
	if (use->file->library->upload)
		use->file->library->upload(use->file->build, use->fd, probes->object);

	struct tap *tap = targets->taps[number] = NEW(struct tap);
	bool loaded_since_start = targets->timeline->origin_ns;

	*tap = (struct tap){
		.number = number,
		.pid = relative->process.pid,
		.use = { use->file, must(strdup(use->path)), .fd = dup(use->fd) },
		.probes = probes,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.initial_state = { .ring = target->ring,
				   .translate_tids = targets->kernel.in_pid_namespace,
				   .pid_depth = process_pid_depth(&relative->process),
				   .code_base = use->code_base },
		.source = { targets->timeline, use->file->library->name,
			    .commons = &target->commons, .code_base = use->code_base },
		.unprobed_from_ns = loaded_since_start ? relative->unchanged_ns : UNKNOWN,
	};
	targets->owners[number] = target;
	targets->ring_users[target->ring]++;
	targets->tap_limit = MAX(targets->tap_limit, number + 1);
	target->tap_count++;
	return true;
}

static void take_up(struct targets *targets, struct target *target, const struct library_use *use)
{
	struct library_file *file = use->file;
	struct error error;

	vector_for_each(&target->files, known)
		if (known->device == use->device && known->inode == use->inode &&
		    known->library == file->library)
			return;
	vector_push(&target->files, { use->device, use->inode, file->library });
	/* Classic probes are slow to remove, and a job that was running has most likely started. */
	if (file->build && file->library->is_for_startup && !targets->timeline->origin_ns &&
	    !kernel_uses_multi(&targets->kernel))
		return;
	if (file->build && !add_tap(targets, target, use, &error))
		*omission(targets) = error;
	else if (file->refusal && !file->mentioned)
		fail(omission(targets), "cannot trace %s in process %d: %s", use->path,
		     target->description.pid, file->refusal);
	else if (file->build && *file->build->limitation && !file->mentioned)
		fail(omission(targets), "%s %s%s%s (%s)", file->library->title,
		     file->build->version, *file->build->version ? " " : "",
		     file->build->limitation, use->path);
	file->mentioned = true;
}

static void warn_unreadable(struct targets *targets, struct target *target, int cause)
{
	if (target->warned)
		return;
	target->warned = true;
	if (cause == EACCES || cause == EPERM)
		fail(omission(targets),
		     "no permission to inspect all of process %d; run commbpf with sudo",
		     target->description.pid);
	else
		fail(omission(targets), "cannot inspect process %d: %s", target->description.pid,
		     strerror(cause));
}

/* NULL unless the file holds a companion. */
static const struct library *principal_of(const struct library_file *file)
{
	return file->library ? file->library->companion_of : NULL;
}

static bool can_trace(const use_list *uses, const struct library *library)
{
	vector_for_each(uses, use)
		if (use->file->library == library && use->file->build)
			return true;
	return false;
}

static bool on_change(void *context, struct relative *relative)
{
	struct targets *targets = context;
	use_list uses = { 0 };

	/* Classic probes in a child of vfork would fire for its parent's threads too. */
	if (relative->stat.only_forked &&
	    process_shares_memory(&relative->process, relative->stat.parent))
		return true;

	int failure = inventory_list(&targets->inventory, &relative->process, &uses);
	bool in_flux = failure == ENOENT || failure == ESRCH;

	vector_for_each(&uses, use)
		if (!principal_of(use->file))
			take_up(targets, relative->data ?: new_target(targets, relative), use);
	vector_for_each(&uses, use)
		if (principal_of(use->file) && can_trace(&uses, principal_of(use->file)))
			take_up(targets, relative->data, use);
	if (failure && !in_flux)
		warn_unreadable(targets, relative->data ?: new_target(targets, relative), failure);
	use_list_free(&uses);

	const struct target *target = relative->data;

	if (target && target->tap_count)
		call_sites_note_change(target->sites);
	return !in_flux;
}

static void on_end(void *context, struct relative *relative, bool exited)
{
	struct targets *targets = context;
	struct target *target = relative->data;
	struct tap *tap;

	if (!target)
		return;
	targets_for_each_tap(targets, tap)
		if (targets->owners[tap->number] == target)
			tap_stop(tap, exited ? "exit" : "exec");
	relative->data = NULL;
	target->relative = NULL;
	call_sites_note_end(target->sites);
	release_if_unused(target);
}

bool targets_open(struct targets *targets, const pid_list *roots, struct error *error)
{
	targets->kernel = kernel_survey();
	targets->inventory = inventory_new(targets->timeline->request);
	targets->sites = call_sites_new(targets->timeline);
	targets->probes = must(calloc(library_count, sizeof(*targets->probes)));
	return family_open(&targets->family, roots,
			   (struct family_observer){ on_change, on_end, targets }, error) &&
	       kernel_check(&targets->kernel, error);
}

static tap_list taps_in(const struct targets *targets, enum tap_phase phase)
{
	tap_list list = { 0 };
	struct tap *tap;

	targets_for_each_tap(targets, tap)
		if (tap->phase == phase)
			vector_push(&list, tap);
	return list;
}

/* Stops the tap unless its probes were placed. Fails if that is worth a message. */
static bool check_placing(struct targets *targets, struct tap *tap, struct error *error)
{
	/* If the process has gone, the probes may be in another that now has its pid. */
	bool gone = process_stat(&targets->owners[tap->number]->relative->process).exited;

	if (tap->failure || gone)
		tap_stop(tap, gone || tap->failure == ESRCH ? "exit" : "error");
	return !tap->failure || tap->failure == ESRCH || gone ||
	       fail(error, "cannot place the %s probes in process %d: %s",
		    tap->use.file->library->title, tap->pid, strerror(tap->failure));
}

void targets_resume(struct targets *targets, struct tap *tap)
{
	struct error error;

	if (!check_placing(targets, tap, &error))
		*omission(targets) = error;
	if (tap->phase == TAP_LIVE)
		tap_resume(tap);
}

static bool is_in_debt(const struct targets *targets, const struct target *target)
{
	return (target->purse.earned_until_ns ? target->purse : targets->advance).credit_ns < 0;
}

bool targets_attach(struct targets *targets, struct error *error)
{
	tap_list fresh = taps_in(targets, TAP_NEW);
	bool attached = true;

	vector_for_each(&fresh, entry) {
		uint32_t ring = (*entry)->initial_state.ring;
		bool *installed = &(*entry)->probes->has_ring[ring];

		(*entry)->ring_to_install = *installed ? -1 : targets->rings->fds[ring];
		*installed = true;
		installed = &(*entry)->probes->has_ring[ALARM_RING];
		(*entry)->alarm_to_install =
			*installed || !targets->guard ? -1 : guard_alarm_ring(targets->guard);
		*installed = true;
		memcpy((*entry)->initial_state.trap_ns, targets->traps.ns,
		       sizeof(targets->traps.ns));
		if (targets->guard)
			guard_watch(targets->guard, *entry);
		(*entry)->starts_in_gap = is_in_debt(targets, targets->owners[(*entry)->number]);
	}
	/* Installing a ring waits out a grace period; side by side, only one. */
	parallel_for_each(fresh.items, fresh.count, sizeof(*fresh.items), tap_attach);
	vector_for_each(&fresh, entry) {
		attached &= check_placing(targets, *entry, error);
	}
	free(fresh.items);
	return attached;
}

static void announce_process(struct targets *targets, struct target *target, int64_t time_ns)
{
	VECTOR(struct trace_library) used = { 0 };
	struct trace_process process = target->description;
	struct host_name host = host_name();
	const struct tap *tap;

	targets_for_each_tap(targets, tap)
		if (targets->owners[tap->number] == target && !principal_of(tap->use.file))
			vector_push(&used, { tap->use.file->library->name,
					     tap->use.file->build->version, tap->use.path });
	process.number = target->description.number = ++targets->announced;
	process.time_ns = time_ns - targets->timeline->origin_ns;
	process.host = host.text;
	process.libraries = used.items;
	process.library_count = used.count;
	sink_deliver(&targets->timeline->sink,
		     (struct event){ EVENT_PROCESS, .process = &process });
	free(used.items);
}

void targets_announce(struct targets *targets, const struct tap *tap)
{
	struct target *target = targets->owners[tap->number];

	if (!target->description.number)
		announce_process(targets, target, tap->window.from_ns);
	targets->taps[tap->number]->source.process = target->description.number;
	tap_announce(tap);
}

/* Processes of unknown rank come last. */
static int compare_ranks(const void *left, const void *right, void *context)
{
	struct target *const *owners = context;
	const struct trace_process *a = &owners[(*(struct tap *const *)left)->number]->description;
	const struct trace_process *b = &owners[(*(struct tap *const *)right)->number]->description;

	if (a->world_rank != b->world_rank)
		return (unsigned)a->world_rank < (unsigned)b->world_rank ? -1 : 1;
	return a->pid - b->pid;
}

void targets_start(struct targets *targets, const struct hold *hold, pid_t held)
{
	tap_list ready = taps_in(targets, TAP_ATTACHED);

	if (ready.count)
		qsort_r(ready.items, ready.count, sizeof(*ready.items), compare_ranks,
			targets->owners);
	vector_for_each(&ready, entry) {
		struct tap *tap = *entry;
		const struct relative *relative = targets->owners[tap->number]->relative;

		tap_start(tap);
		if (tap->pid == held || (relative && hold_is_keeping(hold, &relative->process)))
			tap->unprobed_from_ns = tap->source.since_ns;
		/* Most forks never call the library, so one is announced by its first record. */
		if (!targets->owners[tap->number]->inherited)
			targets_announce(targets, tap);
	}
	free(ready.items);
}

void targets_stop_blind(struct targets *targets)
{
	struct tap *tap;

	/* A classic probe belongs to the main thread, even if the others outlive it. */
	targets_for_each_tap(targets, tap)
		if (tap->phase == TAP_LIVE && !tap->probes->multi &&
		    targets->owners[tap->number]->relative->stat.main_thread_ended)
			tap_stop(tap, "main_thread_exit");
}

static void retire(struct targets *targets, struct tap *tap)
{
	struct target *target = targets->owners[tap->number];

	for (size_t cause = 0; tap->decoder && cause < LOSSES; cause++)
		targets->retired.lost_by_cause[cause] += tap_state(tap)->lost[cause];
	if (targets->guard)
		guard_forget(targets->guard, tap);
	targets->taps[tap->number] = NULL;
	targets->ring_users[target->ring]--;
	target->tap_count--;
	/* Its decoder has a share in what the target's decoders have in common. */
	tap_free(tap);
	release_if_unused(target);
}

void targets_retire(struct targets *targets)
{
	struct tap *tap;

	targets_for_each_tap(targets, tap)
		if (tap->phase == TAP_ENDED && !tap->links.closing)
			retire(targets, tap);
}

void targets_describe_sites(struct targets *targets)
{
	const struct tap *tap;

	call_sites_tick(&targets->sites);
	targets_for_each_tap(targets, tap) {
		struct target *target = targets->owners[tap->number];

		if (!target->commons.origins.overflowed || target->warned_of_sites)
			continue;
		target->warned_of_sites = true;
		fail(omission(targets),
		     "process %d makes its calls from more than %d places; those from the rest "
		     "have no site",
		     target->description.pid, MOST_ORIGINS);
	}
}

size_t targets_count(const struct targets *targets)
{
	const struct relative *relative;
	size_t count = 0;

	table_for_each(&targets->family.members, relative)
		count += relative->data && ((const struct target *)relative->data)->tap_count;
	return count;
}

void targets_free(struct targets *targets)
{
	struct relative *relative;
	struct tap *tap;

	table_for_each(&targets->family.members, relative)
		on_end(targets, relative, true);
	targets_for_each_tap(targets, tap)
		retire(targets, tap);
	traps_free(&targets->traps);
	if (targets->guard)
		guard_free(targets->guard);
	call_sites_free(&targets->sites);
	family_free(&targets->family);
	for (size_t i = 0; i < library_count; i++)
		probes_unload(&targets->probes[i]);
	free(targets->probes);
	inventory_free(&targets->inventory);
	free(targets->omissions.items);
}
