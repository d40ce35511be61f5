#include "capture/checkup.h"

#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/utsname.h>

#include "capture/bypasses.h"
#include "capture/inventory.h"
#include "capture/kernel.h"
#include "capture/probes.h"
#include "target/family.h"
#include "util/text.h"

#define NEWER_KERNEL "use Linux 5.15 or later"
#define CLASSIC "classic uprobes stand in, which are slower to remove and need CAP_SYS_ADMIN; "

static void add(struct checkup *checkup, const char *area, const char *name, enum verdict verdict,
		const char *note)
{
	vector_push(&checkup->checks,
		    { area, name, verdict, verdict == VERDICT_OK ? NULL : must(strdup(note)) });
}

static void add_tried(struct checkup *checkup, const struct kernel *kernel, const char *name,
		      enum verdict verdict, const char *note)
{
	add(checkup, "kernel", name, kernel->load_failure ? VERDICT_UNKNOWN : verdict,
	    kernel->load_failure ? "trying it takes the right to load BPF; run doctor with sudo"
				 : note);
}

static void check_probes(struct checkup *checkup, const struct kernel *kernel)
{
	struct error error = { "" };
	struct probes probes;
	bool loads = kernel_check(kernel, &error);

	for (size_t i = 0; loads && i < library_count; i++) {
		loads = probes_load(&probes, libraries[i], kernel_uses_multi(kernel), &error);
		probes_unload(&probes);
	}
	add(checkup, "kernel", "probes", loads ? VERDICT_OK : VERDICT_MISSING, error.text);
	if (loads)
		checkup->mechanism = kernel_uses_multi(kernel) ? "uprobe_multi" : "classic";
	checkup->ready = loads;
}

static void check_kernel(struct checkup *checkup, const struct kernel *kernel)
{
	enum verdict without_classic = kernel_uses_multi(kernel) ? VERDICT_OK : VERDICT_MISSING;

	add(checkup, "kernel", "btf", kernel->btf ? VERDICT_OK : VERDICT_MISSING,
	    "mount /sys, or use a kernel built with CONFIG_DEBUG_INFO_BTF");
	add(checkup, "kernel", "uprobes", kernel->uprobe_events ? VERDICT_OK : without_classic,
	    "mount /sys, or use a kernel built with CONFIG_UPROBE_EVENTS");
	add_tried(checkup, kernel, "ring_buffers", kernel->rings ? VERDICT_OK : VERDICT_MISSING,
		  NEWER_KERNEL);
	add_tried(checkup, kernel, "attach_cookies", kernel->cookies ? VERDICT_OK : VERDICT_MISSING,
		  NEWER_KERNEL);
	add_tried(checkup, kernel, "uprobe_multi",
		  kernel_uses_multi(kernel) ? VERDICT_OK : VERDICT_LIMITED,
		  kernel->multi ? "its pid filter would miss threads, so " CLASSIC
				  "6.6.35, 6.9.5 and 6.10 have the fix"
				: CLASSIC "Linux 6.10 and later have it");
	check_probes(checkup, kernel);
}

static void check_privileges(struct checkup *checkup, const struct kernel *kernel)
{
	static const struct need {
		const char *name;
		int capability;
		bool admin_will_do;
		enum verdict without;
		const char *note;
	} needs[] = {
#define NEED(name, admin, without, purpose) \
	{ #name, name, admin, without, "needed " purpose "; use sudo, or grant it" }
		NEED(CAP_BPF, true, VERDICT_MISSING, "to load the probes"),
		NEED(CAP_PERFMON, true, VERDICT_MISSING, "to load the probes"),
		NEED(CAP_SYS_PTRACE, false, VERDICT_LIMITED, "for another user's job"),
		NEED(CAP_DAC_READ_SEARCH, false, VERDICT_LIMITED, "for another user's job"),
		NEED(CAP_CHECKPOINT_RESTORE, true, VERDICT_LIMITED,
		     "for a library that was deleted or replaced"),
#undef NEED
	};

	for (const struct need *need = needs; need < needs + ARRAY_SIZE(needs); need++) {
		bool granted = kernel_grants(need->capability) ||
			       (need->admin_will_do && kernel_grants(CAP_SYS_ADMIN)) ||
			       (need->capability == CAP_DAC_READ_SEARCH &&
				kernel_grants(CAP_DAC_OVERRIDE));

		add(checkup, "privilege", need->name, granted ? VERDICT_OK : need->without,
		    need->note);
	}
	if (!kernel->load_failure && !kernel_uses_multi(kernel))
		add(checkup, "privilege", "CAP_SYS_ADMIN",
		    kernel_grants(CAP_SYS_ADMIN) ? VERDICT_OK : VERDICT_MISSING,
		    "needed for classic uprobes; use sudo, or grant it");
}

/* The first file of a bypass that was found, and how many processes have any. */
struct sighting {
	const struct bypass *bypass;
	char *path;
	pid_t first_pid, last_pid;
	size_t processes;
};

struct search {
	struct checkup *checkup;
	struct inventory inventory;
	struct table positions; /* of each file in the checkup, from 1 */
	struct error failure;
	VECTOR(struct sighting) sightings;
};

static void note_use(struct search *search, const struct library_use *use, pid_t pid)
{
	const struct library_file *file = use->file;
	size_t *position = table_obtain(&search->positions, &use->file, sizeof(*position));
	const char *note = file->build ? file->build->limitation : file->refusal;

	if (!*position) {
		struct library_check *check =
			vector_push(&search->checkup->libraries,
				    {
					    .name = file->library ? file->library->name : NULL,
					    .path = must(strdup(use->path)),
					    .note = *note ? text_clean(must(strdup(note))) : NULL,
				    });

		if (file->build) {
			check->build = memcpy(NEW(struct build), file->build, sizeof(struct build));
			text_clean(check->build->untimed);
		}
		*position = search->checkup->libraries.count;
	}
	vector_push(&search->checkup->libraries.items[*position - 1].pids, pid);
}

static struct sighting *sighting_of(struct search *search, const struct bypass *bypass,
				    const char *path, pid_t pid)
{
	vector_for_each(&search->sightings, sighting)
		if (sighting->bypass == bypass)
			return sighting;
	return vector_push(
		&search->sightings,
		{ .bypass = bypass, .path = text_clean(must(strdup(path))), .first_pid = pid });
}

/* If the mappings cannot be read, the inventory has said so. */
static void note_bypasses(struct search *search, const struct process *process)
{
	mapping_list mappings = { 0 };

	process_list_code(process, &mappings);
	vector_for_each(&mappings, mapping) {
		const struct bypass *bypass = bypass_in(mapping->path);

		if (!bypass)
			continue;

		struct sighting *sighting =
			sighting_of(search, bypass, mapping->path, process->pid);

		sighting->processes += sighting->last_pid != process->pid;
		sighting->last_pid = process->pid;
	}
	mapping_list_free(&mappings);
}

static void judge_bypass(struct checkup *checkup, const struct sighting *sighting)
{
	const struct bypass *bypass = sighting->bypass;
	char others[48] = "";

	if (sighting->processes > 1)
		snprintf(others, sizeof(others), " and %zu more", sighting->processes - 1);

	char *note = text_format(
		"%s, if used, would be missing from a trace; %s (%s is loaded in process %d%s)",
		bypass->traffic, bypass->remedy ?: "measure that traffic with another tool",
		sighting->path, sighting->first_pid, others);

	add(checkup, "bypass", bypass->name, VERDICT_LIMITED, note);
	free(note);
}

static bool on_process(void *context, struct relative *relative)
{
	struct search *search = context;
	use_list uses = { 0 };
	int failure = inventory_list(&search->inventory, &relative->process, &uses);

	vector_for_each(&uses, use)
		if (!use->file->library || !use->file->library->companion_of)
			note_use(search, use, relative->process.pid);
	if (failure && failure != ENOENT && failure != ESRCH)
		fail(&search->failure, "cannot inspect all of process %d: %s; run doctor with sudo",
		     relative->process.pid, strerror(failure));
	use_list_free(&uses);
	note_bypasses(search, &relative->process);
	return true;
}

static void on_end(void *context, struct relative *relative, bool exited)
{
	(void)context, (void)relative, (void)exited;
}

static void judge_libraries(struct checkup *checkup, const struct error *failure)
{
	bool traceable = false;

	vector_for_each(&checkup->libraries, library)
		traceable |= library->build != NULL;
	add(checkup, "job", "readable", *failure->text ? VERDICT_LIMITED : VERDICT_OK,
	    failure->text);
	add(checkup, "job", "library", traceable ? VERDICT_OK : VERDICT_MISSING,
	    checkup->libraries.count
		    ? "none of its libraries can be traced; see below"
		    : "no supported library was found; give the pid of a rank or of "
		      "its launcher, once the job has loaded the library");
	checkup->ready &= traceable;
}

static bool check_job(struct checkup *checkup, const pid_list *roots, struct error *error)
{
	struct search search = {
		.checkup = checkup,
		.inventory = inventory_new((struct request){ .detail = DETAIL_STEP }),
		.positions = TABLE_OF(void *),
	};
	struct family family;
	bool opened = family_open(&family, roots,
				  (struct family_observer){ on_process, on_end, &search }, error);

	if (opened) {
		family_scan(&family);
		judge_libraries(checkup, &search.failure);
	}
	vector_for_each(&search.sightings, sighting) {
		judge_bypass(checkup, sighting);
		free(sighting->path);
	}
	free(search.sightings.items);
	family_free(&family);
	table_clear(&search.positions, free);
	inventory_free(&search.inventory);
	return opened;
}

bool checkup_run(struct checkup *checkup, const pid_list *roots, struct error *error)
{
	struct kernel kernel = kernel_survey();
	struct utsname system;

	*checkup = (struct checkup){ .ready = false };
	uname(&system);
	text_copy(checkup->release, sizeof(checkup->release), system.release,
		  sizeof(system.release));
	check_kernel(checkup, &kernel);
	check_privileges(checkup, &kernel);
	return !roots->count || check_job(checkup, roots, error);
}

void checkup_free(struct checkup *checkup)
{
	vector_for_each(&checkup->checks, check)
		free(check->note);
	vector_for_each(&checkup->libraries, library) {
		free(library->path);
		free(library->pids.items);
		free(library->build);
		free(library->note);
	}
	free(checkup->checks.items);
	free(checkup->libraries.items);
}
