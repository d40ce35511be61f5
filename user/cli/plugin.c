/* commbpf plugin -o FILE */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/plugin_file.h"
#include "formats/output_file.h"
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
	       "of a "
	       "job that was started with NCCL_PROFILER_PLUGIN=FILE then has GPU time.",
};

/* Writing over a file that a job has mapped would crash that job. */
static void unlink_earlier(const char *path)
{
	struct stat status;

	caller_become();
	if (strcmp(path, "-") != 0 && !stat(path, &status) && S_ISREG(status.st_mode))
		unlink(path);
	caller_return();
}

int plugin_command(int argc, char **argv)
{
	const char *path = NULL;
	struct output_file output;
	struct error error;

	argp_parse(&parser, argc, argv, 0, NULL, &path);
	unlink_earlier(path);

	FILE *out = output_open_stream(&output, path, &error);

	if (out)
		fwrite(plugin_bytes, 1, plugin_bytes_end - plugin_bytes, out);
	return command_status(out && output_close_stream(&output, out, &error), &error);
}
