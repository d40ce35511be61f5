/* commbpf plugin -o FILE */
#include "cli/commands.h"
#include "cli/plugin_file.h"
#include "util/caller.h"

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	const char **path = state->input;

	if (key == 'o')
		*path = text;
	else if (key != ARGP_KEY_END)
		return ARGP_ERR_UNKNOWN;
	else if (!*path)
		argp_error(state, "name the file with -o");
	return 0;
}

static const struct argp parser = {
	.options =
		(const struct argp_option[]){ { "output", 'o', "FILE", .doc = "Where to put it" },
					      { 0 } },
	.parser = parse_option,
	.doc = "Writes out an NCCL profiler plugin that only asks for kernel events. Any capture "
	       "of a job that was started with NCCL_PROFILER_PLUGIN=FILE then has GPU time.",
};

int plugin_command(int argc, char **argv)
{
	const char *path = NULL;
	struct error error;

	argp_parse(&parser, argc, argv, 0, NULL, &path);
	caller_become();

	bool is_written = plugin_install(path, &error);

	caller_return();
	return command_status(is_written, &error);
}
