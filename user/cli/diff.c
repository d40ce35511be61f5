/* commbpf diff BASE NEW */
#include <string.h>

#include "cli/commands.h"
#include "formats/diff_formats.h"
#include "formats/diff_input.h"
#include "formats/output_file.h"

struct options {
	char *paths[DIFF_SIDES];
	struct selection selection;
	double fail_on;
	bool pattern_only, json;
	const char *junit, *markdown;
};

enum { FAIL_ON = 0x100, PATTERN_ONLY, JSON, JUNIT, MARKDOWN };

static bool is_stdout(const char *path)
{
	return path && strcmp(path, "-") == 0;
}

static void check_output(const struct argp_state *state, struct options *options, const char *path)
{
	struct input_options sides = { .paths = options->paths, .path_count = DIFF_SIDES };

	if (path && !is_stdout(path) && is_an_input(&sides, path))
		argp_error(state, "%s is one of the runs; give another place for the report", path);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = state->child_inputs[1] = &options->selection;
		break;
	case FAIL_ON:
		options->fail_on = option_percent(state, text);
		break;
	case PATTERN_ONLY:
		options->pattern_only = true;
		break;
	case JSON:
		options->json = true;
		break;
	case JUNIT:
		options->junit = text;
		break;
	case MARKDOWN:
		options->markdown = text;
		break;
	case ARGP_KEY_ARG:
		if (state->arg_num < DIFF_SIDES)
			options->paths[state->arg_num] = text;
		break;
	case ARGP_KEY_END:
		if (state->arg_num != DIFF_SIDES)
			argp_error(state,
				   "name BASE and NEW; for several runs, name their directory");
		else if (!strcmp(options->paths[DIFF_BASE], "-") &&
			 !strcmp(options->paths[DIFF_NEW], "-"))
			argp_error(state, "only one of BASE and NEW can be stdin");
		break;
	case ARGP_KEY_SUCCESS:
		check_output(state, options, options->junit);
		check_output(state, options, options->markdown);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp parser = {
	.options =
		(const struct argp_option[]){
			{ "fail-on", FAIL_ON, "PERCENT",
			  .doc = "How much worse a time must be to fail (10%)" },
			{ "pattern-only", PATTERN_ONLY,
			  .doc = "Compare the calls, not their times" },
			{ "json", JSON, .doc = "Print JSON instead of text" },
			{ "junit", JUNIT, "FILE",
			  .doc = "Also write JUnit XML; - prints it instead" },
			{ "markdown", MARKDOWN, "FILE",
			  .doc = "Also write Markdown; - prints it instead" },
			{ 0 },
		},
	.parser = parse_option,
	.args_doc = "BASE NEW",
	.doc = "Compares the communication of two versions of a job, with no need for root.\v"
	       "Each side is a trace, a file from `commbpf report --json`, - for stdin, or a "
	       "directory of several runs. There, the traces of one run's nodes go in a "
	       "subdirectory.\n\n"
	       "The status is 0 if they are the same, 3 for a change of pattern or a regression, "
	       "and 4 if a capture is empty, cut short or lossy.",
	.children = (const struct argp_child[]){ { .argp = &selection_parser },
						 { .argp = &skip_parser },
						 { 0 } },
};

static bool write_file(const char *path, void (*print)(const struct diff *, FILE *),
		       const struct diff *diff, struct error *error)
{
	struct output_file output;

	if (!path)
		return true;

	FILE *out = output_open_stream(&output, path, error);

	if (!out)
		return false;
	print(diff, out);
	return output_close_stream(&output, out, error);
}

static bool compare(const struct options *options, struct diff *diff, struct error *error)
{
	for (enum diff_side side = 0; side < DIFF_SIDES; side++)
		if (!diff_read_side(options->paths[side], &options->selection, &diff->runs[side],
				    error))
			return false;
	if (!diff_check_selections(&diff->runs[DIFF_BASE], &diff->runs[DIFF_NEW], error))
		return false;
	diff_compare(diff);
	if (options->json)
		diff_print_json(diff, stdout);
	else if (!is_stdout(options->junit) && !is_stdout(options->markdown))
		diff_print_text(diff, stdout);
	return write_file(options->junit, diff_print_junit, diff, error) &&
	       write_file(options->markdown, diff_print_markdown, diff, error);
}

int diff_command(int argc, char **argv)
{
	static const int statuses[] = { [DIFF_SAME] = EXIT_SUCCESS,
					[DIFF_CHANGED] = EXIT_FOUND,
					[DIFF_REGRESSION] = EXIT_FOUND,
					[DIFF_UNUSABLE] = EXIT_CANNOT_TELL };
	struct options options = { .fail_on = 0.1 };
	struct error error;

	argp_parse(&parser, argc, argv, 0, NULL, &options);
	if (options.json + is_stdout(options.junit) + is_stdout(options.markdown) > 1) {
		say("only one of --json, --junit and --markdown can go to stdout");
		return EXIT_USAGE;
	}

	struct diff diff = { .fail_on = options.fail_on, .pattern_only = options.pattern_only };

	for (enum diff_side side = 0; side < DIFF_SIDES; side++)
		diff.paths[side] = diff_format("%s", strcmp(options.paths[side], "-") == 0
							     ? "stdin"
							     : options.paths[side]);

	int status = command_status(compare(&options, &diff, &error), &error);

	diff_free(&diff);
	return status ?: statuses[diff.verdict];
}
