#include <locale.h>
#include <string.h>

#include "cli/commands.h"
#include "util/version.h"

const char *argp_program_version = "commbpf " COMMBPF_VERSION;

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
} commands[] = {
	{ "diagnose", diagnose_command }, { "diff", diff_command },
	{ "doctor", doctor_command },	  { "export", export_command },
	{ "merge", merge_command },	  { "report", report_command },
	{ "status", status_command },	  { "plugin", plugin_command },
	{ "serve", serve_command },	  { "top", top_command },
};

int main(int argc, char **argv)
{
	char title[32];

	setlocale(LC_CTYPE, "C.UTF-8");
	argp_err_exit_status = EXIT_USAGE;
	for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(commands); i++)
		if (strcmp(argv[1], commands[i].name) == 0) {
			snprintf(title, sizeof(title), "commbpf %s", commands[i].name);
			argv[1] = title;
			return commands[i].run(argc - 1, argv + 1);
		}
	argv[0] = "commbpf";
	return capture_command(argc, argv);
}
