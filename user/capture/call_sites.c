#include "capture/call_sites.h"

#include <string.h>
#include <unistd.h>

#include "target/location.h"
#include "util/text.h"

/* How long lookups may delay the end of a trace, and keep the files of a process that has gone. */
#define SETTLING_NS NS_PER_S
#define AFTER_EXIT_NS (3 * NS_PER_S)

/* By then, the calls that unloaded code made have been decoded. */
#define AFTER_UNLOAD_NS NS_PER_S

#define WATCH_PERIOD_NS (250 * NS_PER_MS)

enum { SETTLING_STEP_US = 1000 };

struct site {
	struct origin origin;
	char *path; /* NULL if no file is known to have been there */
	uint64_t offset;
	struct code_file *file; /* NULL if it could not be opened */
};

struct process_sites {
	const struct process *process; /* NULL once it has ended */
	struct origins *origins;       /* NULL once it has left */
	int64_t watched_ns, left_ns;
	struct code_map map;
	VECTOR(struct site) waiting;
};

struct call_sites call_sites_new(struct timeline *timeline)
{
	return (struct call_sites){ timeline, getpid(), .files = TABLE_OF(struct code_file_key) };
}

static void forget_origins(void *origins, uint64_t start, uint64_t end)
{
	origins_forget(origins, start, end);
}

struct process_sites *call_sites_join(struct call_sites *sites, const struct process *process,
				      struct origins *origins)
{
	struct process_sites *joined = NEW(struct process_sites);

	*joined = (struct process_sites){
		process,
		origins,
		.map = { &sites->files, .root = -1, forget_origins, origins },
	};
	return *vector_push(&sites->processes, joined);
}

void call_sites_note_change(struct process_sites *process)
{
	if (process->process)
		code_map_update(&process->map, process->process);
}

void call_sites_note_end(struct process_sites *process)
{
	process->process = NULL;
}

static void take_new_origins(struct process_sites *process)
{
	vector_for_each(&process->origins->unclaimed, origin) {
		struct code_region *region =
			code_map_find(&process->map, origin->address - 1, origin->time_ns);
		struct site *site = vector_push(&process->waiting, { .origin = *origin });

		if (!region)
			continue;
		region->is_watched = true;
		site->path = must(strdup(region->piece.path));
		site->offset = origin->address - region->key.base;
		site->file = code_file_hold(region->file);
	}
	process->origins->unclaimed.count = 0;
}

void call_sites_leave(struct process_sites *process)
{
	take_new_origins(process);
	process->origins = NULL;
	process->left_ns = clock_ns(CLOCK_MONOTONIC);
}

static const struct place *place_of(const struct site *site)
{
	return site->file ? table_get(&site->file->known, &site->offset) : NULL;
}

static void deliver(struct timeline *timeline, const struct site *site)
{
	static const struct place nowhere = { "", "", UNKNOWN };
	const struct place *place = place_of(site) ?: &nowhere;
	const char *path = site->path ?: "";
	char object[LOCATION_TEXT_BYTES];
	struct trace_site event = {
		.process = site->origin.process,
		.time_ns = site->origin.time_ns - timeline->origin_ns,
		.id = site->origin.id,
		.symbol = place->symbol,
		.file = place->file,
		.line = place->line,
		.object = text_copy(object, sizeof(object), path, strlen(path)),
		.offset = site->path && site->offset <= INT64_MAX ? (int64_t)site->offset : UNKNOWN,
	};

	timeline->sites_owed--;
	sink_deliver(&timeline->sink, (struct event){ EVENT_SITE, .site = &event });
}

static void free_site(const struct site *site)
{
	code_file_release(site->file);
	free(site->path);
}

static void deliver_ready(struct call_sites *sites, struct process_sites *process, bool all)
{
	size_t kept = 0;

	vector_for_each(&process->waiting, site)
		if (all || !site->file || place_of(site)) {
			deliver(sites->timeline, site);
			free_site(site);
		} else {
			process->waiting.items[kept++] = *site;
		}
	process->waiting.count = kept;
}

/* The ranks of a job mostly have the same sites, so one lookup serves them all. */
static offset_list wanted_of(const struct call_sites *sites, const struct code_file *file)
{
	offset_list offsets = { 0 };

	vector_for_each(&sites->processes, process)
		vector_for_each(&(*process)->waiting, site)
			if (site->file == file && !place_of(site))
				vector_push(&offsets, site->offset);
	return offsets;
}

/* NULL if all are busy, or if one is busy with this file. */
static struct lookup *idle_lookup_for(struct call_sites *sites, const struct code_file *file)
{
	struct lookup *idle = NULL;

	for (struct lookup *lookup = sites->lookups; lookup < sites->lookups + MOST_LOOKUPS;
	     lookup++)
		if (lookup->file == file)
			return NULL;
		else if (!lookup->file)
			idle = lookup;
	return idle;
}

static void start_lookups(struct call_sites *sites, const struct process_sites *process)
{
	vector_for_each(&process->waiting, site) {
		struct lookup *lookup = idle_lookup_for(sites, site->file);

		if (lookup && !place_of(site))
			lookup_start(lookup, site->file, process->map.root, site->path,
				     wanted_of(sites, site->file));
	}
}

static bool is_owner(const struct call_sites *sites)
{
	return getpid() == sites->owner;
}

static void end_lookups(struct call_sites *sites)
{
	for (struct lookup *lookup = sites->lookups; lookup < sites->lookups + MOST_LOOKUPS;
	     lookup++) {
		if (!lookup->file)
			continue;

		bool is_over = is_owner(sites) && lookup_is_over(lookup);

		lookup_take_answers(lookup, is_over);
		if (is_over)
			lookup_free(lookup);
		else if (lookup->file->users == 1 && is_owner(sites))
			lookup_kill(lookup);
	}
}

/* Delivers all of its sites, with as much as has been found. */
static void give_up_waiting(struct call_sites *sites, struct process_sites *process)
{
	for (struct lookup *lookup = sites->lookups; lookup < sites->lookups + MOST_LOOKUPS;
	     lookup++)
		vector_for_each(&process->waiting, site)
			if (site->file && site->file == lookup->file) {
				lookup_take_answers(lookup, true);
				break;
			}
	deliver_ready(sites, process, true);
}

static void free_process(struct process_sites *process)
{
	vector_for_each(&process->waiting, site)
		free_site(site);
	free(process->waiting.items);
	code_map_free(&process->map);
	free(process);
}

/* Returns whether there can be more to do for it. */
static bool serve(struct call_sites *sites, struct process_sites *process, int64_t now_ns)
{
	deliver_ready(sites, process, false);
	if (process->origins)
		code_map_prune(&process->map, now_ns - AFTER_UNLOAD_NS);
	else if (now_ns - process->left_ns > AFTER_EXIT_NS)
		give_up_waiting(sites, process);
	return process->origins || process->waiting.count;
}

/* A new site may lie in code that is newer than the map. */
static bool needs_new_map(struct process_sites *process, int64_t now_ns)
{
	if (!process->process)
		return false;
	if (process->origins->unclaimed.count)
		return true;
	if (now_ns - process->watched_ns < WATCH_PERIOD_NS)
		return false;
	process->watched_ns = now_ns;
	return code_map_is_stale(&process->map, process->process);
}

void call_sites_tick(struct call_sites *sites)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	size_t kept = 0;

	end_lookups(sites);
	vector_for_each(&sites->processes, entry) {
		struct process_sites *process = *entry;

		if (is_owner(sites) && needs_new_map(process, now_ns))
			call_sites_note_change(process);
		if (process->origins)
			take_new_origins(process);
		if (serve(sites, process, now_ns))
			sites->processes.items[kept++] = process;
		else
			free_process(process);
	}
	sites->processes.count = kept;
	vector_for_each(&sites->processes, process)
		if (is_owner(sites))
			start_lookups(sites, *process);
}

void call_sites_settle(struct call_sites *sites)
{
	int64_t until_ns = clock_ns(CLOCK_MONOTONIC) + SETTLING_NS;

	call_sites_tick(sites);
	while (sites->timeline->sites_owed && clock_ns(CLOCK_MONOTONIC) < until_ns) {
		usleep(SETTLING_STEP_US);
		call_sites_tick(sites);
	}
	vector_for_each(&sites->processes, process)
		give_up_waiting(sites, *process);
}

void call_sites_free(struct call_sites *sites)
{
	for (struct lookup *lookup = sites->lookups; lookup < sites->lookups + MOST_LOOKUPS;
	     lookup++) {
		lookup_kill(lookup);
		lookup_free(lookup);
	}
	vector_for_each(&sites->processes, process)
		free_process(*process);
	free(sites->processes.items);
	table_clear(&sites->files, NULL);
}
