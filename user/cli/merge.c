/* commbpf merge TRACE... [--with TORCH_TRACE] -o FILE */
#include "merge/merge.h"

#include <signal.h>

#include "cli/commands.h"
#include "formats/output_file.h"

struct wanted_profile {
	char *path;
	int64_t rank;
};

struct options {
	struct input_options input;
	VECTOR(struct wanted_profile) profiles;
	const char *path;
};

enum { WITH = 0x100 };

static struct wanted_profile parse_profile(char *text)
{
	size_t digits = strspn(text, "0123456789");

	return digits && text[digits] == '='
		       ? (struct wanted_profile){ text + digits + 1, strtoll(text, NULL, 10) }
		       : (struct wanted_profile){ text, UNKNOWN };
}

static void check_options(const struct argp_state *state, const struct options *options)
{
	if (!options->path || !*options->path) {
		argp_error(state, "give -o with a file, or - for stdout");
		return;
	}

	bool replaces = is_an_input(&options->input, options->path);

	vector_for_each(&options->profiles, profile)
		replaces |= is_an_input(&(struct input_options){ &profile->path, .path_count = 1 },
					options->path);
	if (replaces && strcmp(options->path, "-") != 0)
		argp_error(state, "%s is one of the traces; give another place with -o",
			   options->path);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->input;
		break;
	case WITH:
		vector_push(&options->profiles, parse_profile(text));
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
			{ "with", WITH, "[RANK=]FILE",
			  .doc = "Line this trace of torch.profiler's up beside its rank. It can "
				 "be repeated." },
			{ "output", 'o', "FILE",
			  .doc = "A name that ends in .gz is compressed, and - is stdout" },
			{ 0 },
		},
	.parser = parse_option,
	.doc = "Puts the traces of any number of nodes on one timeline, with their clocks "
	       "corrected by the collectives that they share.",
	.children = (const struct argp_child[]){ { .argp = &input_parser }, { 0 } },
};

static bool write_result(struct merge *merge, const char *path, struct error *error)
{
	struct output_file output;
	struct error closing;
	FILE *stream = output_open_stream(&output, path, error);

	if (!stream)
		return false;

	bool written = merge_write(merge, stream, error);

	return output_close_stream(&output, stream, written ? error : &closing) && written;
}

int merge_command(int argc, char **argv)
{
	struct options options = { .path = NULL };
	struct merge merge;
	struct error error;

	argp_parse(&parser, argc, argv, 0, NULL, &options);
	/* A limit on file size then fails a write, as a full disk does. */
	signal(SIGXFSZ, SIG_IGN);

	bool done = merge_read(&merge, options.input.paths, options.input.path_count,
			       options.input.selection, &error);

	vector_for_each(&options.profiles, profile)
		done = done && merge_read_profile(&merge, profile->path, profile->rank, &error);
	done = done && merge_plan(&merge, &error) && write_result(&merge, options.path, &error);
	if (done)
		merge_print(&merge, strcmp(options.path, "-") == 0 ? stderr : stdout);
	merge_free(&merge);
	free(options.profiles.items);
	return command_status(done, &error);
}
