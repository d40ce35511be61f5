/* commbpf export TRACE... --to FORMAT -o PATH */
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "cli/commands.h"
#include "formats/export.h"

#define FORMAT_NAMES "nccl-plugin, armci-profile, inspector or ndjson"

static const struct format {
	const char *name;
	bool (*write)(struct export_input *input, struct export_output *output,
		      struct error *error);
	bool is_one_file;
} formats[] = {
	{ "nccl-plugin", export_nccl_plugin, false },
	{ "armci-profile", export_armci_profile, false },
	{ "inspector", export_inspector, false },
	{ "ndjson", export_ndjson, true },
};

struct options {
	struct input_options input;
	const struct format *format;
	const char *path;
};

enum { TO = 0x100 };

static const struct format *format_named(const struct argp_state *state, const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (strcmp(name, formats[i].name) == 0)
			return &formats[i];
	argp_error(state, "'%s' is not a format; give " FORMAT_NAMES, name);
	return NULL;
}

static void check_options(const struct argp_state *state, const struct options *options)
{
	if (!options->format)
		argp_error(state, "give --to with " FORMAT_NAMES);
	else if (!options->path || !*options->path)
		argp_error(state, "give -o with %s",
			   options->format->is_one_file ? "a file, or - for stdout"
							: "a directory");
	else if (strcmp(options->path, "-") != 0 && is_an_input(&options->input, options->path))
		argp_error(state, "%s is one of the traces; give another place with -o",
			   options->path);
	else if (strcmp(options->path, "-") == 0 && !options->format->is_one_file)
		argp_error(state, "%s has a file for each process, so give -o with a directory",
			   options->format->name);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->input;
		break;
	case TO:
		options->format = format_named(state, text);
		break;
	case 'o':
		options->path = text;
		break;
	case ARGP_KEY_SUCCESS:
		check_options(state, options);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp parser = {
	.options =
		(const struct argp_option[]){
			{ "to", TO, "FORMAT", .doc = FORMAT_NAMES },
			{ "output", 'o', "PATH",
			  .doc = "A directory, which gets a file for each process; for ndjson, a "
				 "file or - for stdout" },
			{ 0 },
		},
	.parser = parse_option,
	.doc = "Writes stored traces in another tool's format, with no need for root.",
	.children = (const struct argp_child[]){ { .argp = &input_parser }, { 0 } },
};

/* None of the formats has a place for this. */
static void say_what_is_missing(const struct export_input *input)
{
	if (input->ends < input->starts)
		say("a trace was cut short, and is exported as far as it goes");
	if (input->truncated)
		say("a trace ended at its --max-size, so the export lacks the rest of the capture");
	if (input->has_gaps)
		say("a trace was taken under --budget, so the export has only what its windows "
		    "saw");
	if (input->lost)
		say("records that the capture lost, and that the export lacks too: %" PRIu64,
		    input->lost);
}

int export_command(int argc, char **argv)
{
	struct options options = { .format = NULL };
	struct export_input input;
	struct error error;

	argp_parse(&parser, argc, argv, 0, NULL, &options);
	/* A limit on file size then fails a write, as a full disk does. */
	signal(SIGXFSZ, SIG_IGN);

	struct export_output output = export_output_new(options.path);
	bool done = export_input_read(&input, options.input.paths, options.input.path_count,
				      options.input.selection, &error) &&
		    options.format->write(&input, &output, &error);

	if (done)
		say_what_is_missing(&input);
	export_output_free(&output);
	export_input_free(&input);
	return command_status(done, &error);
}
