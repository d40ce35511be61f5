/* commbpf report TRACE... */
#include "cli/commands.h"
#include "formats/summary_formats.h"
#include "formats/trace_reader.h"

struct options {
	char **paths;
	size_t path_count;
	struct selection selection;
	bool json;
};

enum { JSON = 0x100, FROM, UNTIL, COMM };

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case JSON:
		options->json = true;
		break;
	case FROM:
		options->selection.from_ns = option_time_ns(state, text);
		break;
	case UNTIL:
		options->selection.until_ns = option_time_ns(state, text);
		break;
	case COMM:
		options->selection.comm = text;
		break;
	case ARGP_KEY_ARGS:
		options->paths = state->argv + state->next;
		options->path_count = state->argc - state->next;
		break;
	case ARGP_KEY_SUCCESS:
		if (!options->path_count)
			argp_error(state, "name a trace, a directory of traces, or - for stdin");
		if (options->selection.from_ns >= options->selection.until_ns)
			argp_error(state, "--until must be later than --from");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp parser = {
	.options =
		(const struct argp_option[]){
			{ "json", JSON, .doc = "Print JSON instead of a table" },
			{ "from", FROM, "TIME",
			  .doc = "Leave out what starts before TIME, as in 2.5s" },
			{ "until", UNTIL, "TIME", .doc = "Leave out what starts at TIME or later" },
			{ "comm", COMM, "COMM",
			  .doc = "Only this communicator: its id (0x...) or its ranks (0-7)" },
			{ 0 },
		},
	.parser = parse_option,
	.args_doc = "TRACE...",
	.doc = "Summarises stored traces, with no need for root.\v"
	       "A TRACE is a file, a directory of them, or - for stdin. A TIME counts from the "
	       "start of each trace.",
};

static bool report(const struct options *options, struct summary *summary, struct error *error)
{
	if (!trace_read(options->paths, options->path_count, (struct sink){ summary_add, summary },
			error))
		return false;
	summary_finish(summary);
	if (options->selection.comm && !summary->rows.count)
		say("nothing matches --comm %s; give an id from the trace, or ranks as the summary "
		    "shows them",
		    options->selection.comm);
	if (options->json)
		summary_print_json(summary, stdout);
	else
		summary_print_text(summary, stdout);
	return true;
}

int report_command(int argc, char **argv)
{
	struct options options = { .selection = SELECT_ALL };
	struct error error;

	argp_parse(&parser, argc, argv, 0, NULL, &options);

	struct summary summary = summary_new(options.selection);
	bool done = report(&options, &summary, &error);

	summary_free(&summary);
	return command_status(done, &error);
}
