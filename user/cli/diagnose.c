/* commbpf diagnose TRACE... */
#include "cli/commands.h"
#include "diagnosis/diagnosis.h"
#include "diagnosis/finding_formats.h"
#include "formats/trace_reader.h"

enum { DIAGNOSIS_FORMAT = 1 };

struct options {
	struct input_options input;
	int64_t stuck_after_ns;
	bool json;
};

enum { JSON = 0x100, STUCK_AFTER };

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->input;
		break;
	case JSON:
		options->json = true;
		break;
	case STUCK_AFTER:
		options->stuck_after_ns = option_time_ns(state, text);
		if (!options->stuck_after_ns)
			argp_error(state, "--stuck-after must be more than 0");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp parser = {
	.options =
		(const struct argp_option[]){
			{ "json", JSON, .doc = "Print JSON instead of text" },
			{ "stuck-after", STUCK_AFTER, "TIME",
			  .doc = "A wait this long is a hang. The default is 10s, or what a "
				 "snapshot was taken with." },
			{ 0 },
		},
	.parser = parse_option,
	.doc = "Names the rank that is stuck, wrong or late, from the traces and snapshots of any "
	       "number of nodes. Exits with 3 if it finds one, and with 4 if it cannot tell.",
	.children = (const struct argp_child[]){ { .argp = &input_parser }, { 0 } },
};

static void print_json(const struct findings *findings)
{
	yajl_gen json = json_new(stdout, true);

	json_open_object(json, NULL);
	json_integer(json, "format", DIAGNOSIS_FORMAT);
	findings_put_json(findings, json);
	json_close_object(json);
	yajl_gen_free(json);
}

int findings_status(const struct findings *findings)
{
	return findings->list.count ? EXIT_FOUND
	       : findings->is_blind ? EXIT_CANNOT_TELL
				    : EXIT_SUCCESS;
}

int diagnose_command(int argc, char **argv)
{
	struct options options = { .json = false };
	struct error error;

	argp_parse(&parser, argc, argv, 0, NULL, &options);

	struct diagnosis diagnosis = diagnosis_new(options.input.selection, SIZE_MAX);
	bool done = trace_read(options.input.paths, options.input.path_count,
			       (struct sink){ diagnosis_add, &diagnosis }, &error);

	if (done) {
		diagnosis.stuck_after_ns = options.stuck_after_ns;
		diagnosis_finish(&diagnosis);
		if (options.json)
			print_json(&diagnosis.findings);
		else
			findings_print_verdict(&diagnosis.findings, stdout);
	}

	int status = command_status(done, &error) ?: findings_status(&diagnosis.findings);

	diagnosis_free(&diagnosis);
	return status;
}
