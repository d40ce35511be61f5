#include <locale.h>
#include <string.h>

#include "cli/commands.h"
#include "util/version.h"

const char *argp_program_version = "commbpf " COMMBPF_VERSION;

int main(int argc, char **argv)
{
	setlocale(LC_CTYPE, "C.UTF-8");
	argp_err_exit_status = EXIT_USAGE;
	if (argc > 1 && strcmp(argv[1], "report") == 0) {
		argv[1] = "commbpf report";
		return report_command(argc - 1, argv + 1);
	}
	if (argc > 1 && strcmp(argv[1], "doctor") == 0) {
		argv[1] = "commbpf doctor";
		return doctor_command(argc - 1, argv + 1);
	}
	argv[0] = "commbpf";
	return capture_command(argc, argv);
}
