/* commbpf report TRACE... */
#include "cli/commands.h"
#include "formats/summary_formats.h"
#include "formats/trace_reader.h"

struct options {
	struct input_options input;
	bool json;
};

enum { JSON = 0x100 };

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;

	(void)text;
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->input;
		break;
	case JSON:
		options->json = true;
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
			{ 0 },
		},
	.parser = parse_option,
	.doc = "Summarises stored traces, with no need for root.",
	.children = (const struct argp_child[]){ { .argp = &input_parser }, { 0 } },
};

static bool report(const struct options *options, struct summary *summary, struct error *error)
{
	if (!trace_read(options->input.paths, options->input.path_count,
			(struct sink){ summary_add, summary }, error))
		return false;
	summary_finish(summary);
	if (options->input.selection.comm && !summary->rows.count)
		say("nothing matches --comm %s; give an id from the trace, or ranks as the summary "
		    "shows them",
		    options->input.selection.comm);
	if (options->json)
		summary_print_json(summary, stdout);
	else
		summary_print_text(summary, stdout);
	return true;
}

int report_command(int argc, char **argv)
{
	struct options options = { .json = false };
	struct error error;

	argp_parse(&parser, argc, argv, 0, NULL, &options);

	struct summary summary = summary_new(options.input.selection);
	bool done = report(&options, &summary, &error);

	summary_free(&summary);
	return command_status(done, &error);
}
