#include "cli/commands.h"

#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "analysis/warmup.h"
#include "formats/units.h"

int64_t option_time_ns(const struct argp_state *state, const char *text)
{
	int64_t ns = 0;

	if (!units_parse_time(text, &ns))
		argp_error(state, "'%s' is not a time; write it as in 500ms, 10s, 5m or 1h", text);
	return ns;
}

int64_t option_length_ns(const struct argp_state *state, const char *text)
{
	int64_t ns = option_time_ns(state, text);

	if (!ns)
		argp_error(state, "a length of time must be more than zero");
	return ns;
}

/* A bare 0.5 could be meant as a half or as half a percent. */
double option_percent(const struct argp_state *state, const char *text)
{
	char *unit;
	double percent = strtod(text, &unit);
	bool is_bare = !*unit && (percent == 0 || percent > 1);

	if (unit == text || (strcmp(unit, "%") != 0 && !is_bare) ||
	    !(percent >= 0 && percent < 1e9))
		argp_error(state, "'%s' is not a percentage; write it as in 10%%", text);
	return percent / 100;
}

void option_pids(const struct argp_state *state, const char *list, pid_list *pids)
{
	for (char *end = (char *)list;; end++) {
		const char *text = end;
		long pid = strtol(text, &end, 10);

		/* White space also separates, so that -p "$(pgrep ...)" works. */
		if (end == text || pid < 1 || pid > INT_MAX || !strchr(", \n", *end))
			argp_error(state, "'%s' is not a list of pids, such as 4121,4122", list);
		vector_push(pids, (pid_t)pid);
		if (!*end)
			return;
	}
}

enum { FROM = 0x1000, UNTIL, COMM, SKIP };

static error_t parse_selection(int key, char *text, struct argp_state *state)
{
	struct selection *selection = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		*selection = SELECT_ALL;
		break;
	case FROM:
		selection->from_ns = option_time_ns(state, text);
		break;
	case UNTIL:
		selection->until_ns = option_time_ns(state, text);
		break;
	case COMM:
		selection->comm = text;
		break;
	case ARGP_KEY_SUCCESS:
		if (selection->from_ns >= selection->until_ns)
			argp_error(state, "--until must be later than --from");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

const struct argp selection_parser = {
	.options =
		(const struct argp_option[]){
			{ "from", FROM, "TIME",
			  .doc = "Leave out what starts before TIME, as in 2.5s" },
			{ "until", UNTIL, "TIME", .doc = "Leave out what starts at TIME or later" },
			{ "comm", COMM, "COMM",
			  .doc = "Only this communicator: its id (0x...) or its ranks (0-7)" },
			{ 0 },
		},
	.parser = parse_selection,
};

static error_t parse_skip(int key, char *text, struct argp_state *state)
{
	struct selection *selection = state->input;
	char *end;

	if (key != SKIP)
		return ARGP_ERR_UNKNOWN;
	selection->skip = strtoul(text, &end, 10);
	if (end == text || *end || selection->skip > WARMUP_MOST_CALLS)
		argp_error(state,
			   "--skip takes a number of calls, up to %d; for a time, use --from",
			   WARMUP_MOST_CALLS);
	return 0;
}

const struct argp skip_parser = {
	.options =
		(const struct argp_option[]){
			{ "skip", SKIP, "N",
			  .doc = "Leave out each rank's first N calls on each communicator" },
			{ 0 },
		},
	.parser = parse_skip,
};

static error_t parse_input(int key, char *text, struct argp_state *state)
{
	struct input_options *input = state->input;

	(void)text;
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &input->selection;
		break;
	case ARGP_KEY_ARGS:
		input->paths = state->argv + state->next;
		input->path_count = state->argc - state->next;
		break;
	case ARGP_KEY_SUCCESS:
		if (!input->path_count)
			argp_error(state, "name a trace, a directory of traces, or - for stdin");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

const struct argp input_parser = {
	.parser = parse_input,
	.args_doc = "TRACE...",
	.doc = "\vA TRACE is a file, a directory of them, or - for stdin. A TIME counts from the "
	       "start of each trace.",
	.children = (const struct argp_child[]){ { .argp = &selection_parser }, { 0 } },
};

static bool is_same_file(const char *a, const char *b)
{
	struct stat first, second;

	return !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

bool is_an_input(const struct input_options *input, const char *path)
{
	char real[PATH_MAX];
	struct stat status;

	if (stat(path, &status) || !S_ISREG(status.st_mode) || !realpath(path, real))
		return false;

	bool named_as_trace = fnmatch("*.json?(.gz)", real, FNM_EXTMATCH) == 0;
	const char *directory = dirname(real);

	for (size_t i = 0; i < input->path_count; i++) {
		const char *trace =
			strcmp(input->paths[i], "-") == 0 ? "/dev/stdin" : input->paths[i];

		if (is_same_file(trace, path) || (named_as_trace && is_same_file(trace, directory)))
			return true;
	}
	return false;
}

int command_status(bool done, const struct error *error)
{
	if (!done)
		say("%s", error->text);
	else if (fflush(stdout) || ferror(stdout))
		say("cannot write to stdout: %s", strerror(errno));
	else
		return EXIT_SUCCESS;
	return EXIT_FAILURE;
}
