/*
 * torch.profiler's times are on the wall clock: whole until PyTorch 2.2, and since then from
 * `baseTimeNanoseconds`. A build without Kineto counts from the profile's start, and names no
 * process, so only its collectives can place it.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "formats/trace_schema.h"
#include "merge/stages.h"
#include "util/text.h"

/* No clock that was set is before 2001, and no profile lasts for 31 years. */
#define LEAST_WALL_NS (1000000000 * NS_PER_S)

enum { BASE = DURATION + 1, RANK, HOST, PROFILE_FIELDS };

struct reader {
	struct merge *merge;
	struct profile *profile;
	struct json_field fields[PROFILE_FIELDS];
};

/* Of a name such as "gloo:all_reduce" or "nccl:_reduce_scatter_base"; otherwise NULL. */
static const char *op_of(const char *name)
{
	static const char *const ops[] = { "allreduce",	    "allgather", "alltoall",
					   "reducescatter", "broadcast", "barrier",
					   "reduce",	    "gather",	 "scatter" };
	char letters[CALL_NAME_BYTES], *end = letters;

	if (strncmp(name, "gloo:", 5) != 0 && strncmp(name, "nccl:", 5) != 0 &&
	    strncmp(name, "mpi:", 4) != 0)
		return NULL;
	for (; *name && end < letters + sizeof(letters) - 1; name++)
		if (*name != '_')
			*end++ = *name;
	*end = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
		if (strstr(letters, ops[i]))
			return ops[i];
	return NULL;
}

/* The others' `pid` is a GPU's number. */
static bool is_on_host(const char *category)
{
	return strcmp(category, "cpu_op") == 0 || strcmp(category, "user_annotation") == 0 ||
	       strcmp(category, "python_function") == 0 || strcmp(category, "Operator") == 0;
}

static bool on_event(void *context, struct error *error)
{
	struct reader *reader = context;
	struct profile *profile = reader->profile;
	const char *name = json_to_text(&reader->fields[NAME]), *op = op_of(name);
	const char *phase = json_to_text(&reader->fields[PHASE]);
	const char *category = json_to_text(&reader->fields[CATEGORY]);
	int64_t time_ns, length_ns, pid;

	if (strcmp(phase, "i") == 0 && strncmp(name, TRACE_PREFIX, strlen(TRACE_PREFIX)) == 0)
		return fail(error, "is a commbpf trace; give it without --with");
	intake_keep_event(reader->merge);
	if (strcmp(phase, "X") != 0)
		return true;
	if (!json_to_ns(&reader->fields[TIME], &time_ns) || llabs(time_ns) > LONGEST_NS)
		return fail(error, "ts of this %.40s should be a time in microseconds", name);
	json_to_ns(&reader->fields[DURATION], &length_ns);
	vector_push(&profile->spans,
		    { copied_key(&reader->fields[PROCESS]), copied_key(&reader->fields[THREAD]),
		      time_ns, time_ns + MAX(0, MIN(length_ns, LONGEST_NS)),
		      profile->spans.count });
	profile->first_ns = MIN(profile->first_ns, time_ns);
	profile->last_ns = MAX(profile->last_ns, time_ns);
	if (is_on_host(category) && json_to_integer(&reader->fields[PROCESS], &pid))
		profile->pid = pid;
	if (op && (!*category || is_on_host(category)))
		vector_push(&profile->calls, { time_ns, ledger_word(&reader->merge->ledger, op) });
	return true;
}

static bool on_end(void *context, bool whole, struct error *error)
{
	struct reader *reader = context;

	if (reader->profile->is_read)
		return fail(error, "holds several profiles; give each with a --with of its own");
	reader->profile->is_read = true;
	reader->profile->is_cut_short = !whole;
	return true;
}

static bool read_wrapper(const struct reader *reader, struct error *error)
{
	struct profile *profile = reader->profile;
	const char *host = json_to_text(&reader->fields[HOST]);
	int64_t base_ns = 0, rank;

	if (profile->first_ns > profile->last_ns)
		return fail(
			error,
			"has no span, so it is not a trace of torch.profiler's, or is cut short");
	if (reader->fields[BASE].type != JSON_ABSENT &&
	    !json_to_integer(&reader->fields[BASE], &base_ns))
		return fail(error, "baseTimeNanoseconds should be a whole number");
	profile->base_ns = base_ns;
	if (!profile->is_rank_given && json_to_integer(&reader->fields[RANK], &rank) && rank >= 0)
		profile->rank = rank;
	text_copy(profile->host, sizeof(profile->host), host, strlen(host));
	return true;
}

bool merge_read_profile(struct merge *merge, const char *path, int64_t rank, struct error *error)
{
	struct profile *profile = *vector_push(&merge->profiles, NEW(struct profile));
	struct reader reader = {
		merge,
		profile,
		{
			[PHASE] = { .key = "ph" },
			[NAME] = { .key = "name" },
			[CATEGORY] = { .key = "cat" },
			[PROCESS] = { .key = "pid" },
			[THREAD] = { .key = "tid" },
			[TIME] = { .key = "ts" },
			[DURATION] = { .key = "dur" },
			[BASE] = { .key = "baseTimeNanoseconds", JSON_IN_WRAPPER },
			[RANK] = { .key = "rank", JSON_IN_WRAPPER, "distributedInfo" },
			[HOST] = { .key = "host_name", JSON_IN_WRAPPER },
		}
	};
	struct json_consumer consumer = { reader.fields, PROFILE_FIELDS, &reader,
					  on_event,	 on_end,	 .copy = &merge->copy };
	int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);

	*profile = (struct profile){
		path, rank, UNKNOWN, rank != UNKNOWN, .first_ns = INT64_MAX, .last_ns = INT64_MIN
	};
	if (fd < 0)
		return fail(error, "cannot open %s: %s", path, strerror(errno));
	if (!json_read_events(fd, &consumer, error) || !read_wrapper(&reader, error))
		return fail(error, "%s: %s", path, error->text);
	profile_find_lanes(profile);
	intake_end_source(merge, (struct source){ .profile = profile });
	return true;
}

/* To the times of a trace from the same host. */
static struct retiming by_wall_clock(const struct profile *profile,
				     const struct ledger_trace *trace)
{
	return (struct retiming){ trace->epoch_ns - profile->base_ns + trace->earlier.offset_ns, 0,
				  1 / (1.0L + trace->earlier.drift) };
}

static bool overlaps(const struct profile *profile, const struct ledger_process *process)
{
	struct retiming local = by_wall_clock(profile, process->trace);

	return retime_exactly(&local, profile->first_ns) <= process->until_ns &&
	       retime_exactly(&local, profile->last_ns) >= process->from_ns;
}

/* In a container, the profile's pid and host are not those that commbpf saw. 0 if it is not it. */
static int likeness(const struct profile *profile, const struct ledger_process *process)
{
	const struct known_process *who = process->who;
	bool has_ranks = profile->rank != UNKNOWN && who->world_rank != UNKNOWN;
	bool is_same_pid = profile->pid != UNKNOWN && profile->pid == who->pid;
	bool is_same_host = strcmp(profile->host, who->host) == 0;

	if (!process->trace->epoch_ns || (has_ranks ? profile->rank != who->world_rank
						    : profile->is_rank_given || !is_same_pid ||
							      (*profile->host && !is_same_host)))
		return 0;
	return 1 + overlaps(profile, process) + 2 * is_same_host + 4 * is_same_pid;
}

static void find_process(const struct ledger *ledger, struct profile *profile)
{
	int best = 0;

	vector_for_each(&ledger->processes, process) {
		int alike = likeness(profile, *process);

		if (alike > best)
			profile->process = *process;
		else if (alike == best && profile->process &&
			 (*process)->who->pid == profile->process->who->pid &&
			 strcmp((*process)->who->host, profile->process->who->host) != 0)
			profile->process = NULL;
		best = MAX(best, alike);
	}
	profile->is_apart = profile->process && !overlaps(profile, profile->process);
}

static bool fail_to_match(const struct profile *profile, struct error *error)
{
	return fail(error, "cannot line %s up: it has no wall clock, %s, and %s", profile->path,
		    profile->is_cut_short ? "perhaps because it is cut short"
					  : "as from a PyTorch built without Kineto",
		    profile->is_rank_given || !profile->calls.count
			    ? "shares too few collectives with the traces; profile a few steps "
			      "while commbpf captures"
			    : "its collectives fit no one traced rank; name it, as in --with "
			      "3=FILE, and profile a few steps while commbpf captures");
}

bool profile_place(struct merge *merge, struct profile *profile, struct error *error)
{
	bool has_wall_clock = profile->base_ns + profile->last_ns >= LEAST_WALL_NS;
	struct retiming local = { .rate = 1 };
	int64_t ahead_ns;

	if (has_wall_clock)
		find_process(&merge->ledger, profile);
	if (profile->process) {
		profile->basis = BY_HOST_CLOCK;
		local = by_wall_clock(profile, profile->process->trace);
	} else if (profile_match(&merge->ledger, profile, &ahead_ns)) {
		profile->basis = BY_COLLECTIVES;
		local.from_ns = ahead_ns;
	} else if (has_wall_clock && profile->is_rank_given) {
		return fail(error, "cannot line %s up: no trace has rank %" PRId64, profile->path,
			    profile->rank);
	} else if (has_wall_clock && merge->epoch_ns) {
		profile->basis = BY_WALL_CLOCKS;
		profile->retiming = (struct retiming){ merge->epoch_ns - profile->base_ns, 0, 1 };
		return true;
	} else {
		return has_wall_clock
			       ? fail(error, "cannot line %s up: the traces have no epoch_ns",
				      profile->path)
			       : fail_to_match(profile, error);
	}

	const struct retiming *merged = &input_of(merge, profile->process->trace->clock)->retiming;

	profile->retiming =
		(struct retiming){ local.from_ns, merged->to_ns, local.rate * merged->rate };
	return true;
}
