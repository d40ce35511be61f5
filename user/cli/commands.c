#include "cli/commands.h"

#include <errno.h>
#include <string.h>

#include "formats/units.h"

int64_t option_time_ns(const struct argp_state *state, const char *text)
{
	int64_t ns = 0;

	if (!units_parse_time(text, &ns))
		argp_error(state, "'%s' is not a time; write it as in 500ms, 10s, 5m or 1h", text);
	return ns;
}

void option_pids(const struct argp_state *state, const char *list, pid_list *pids)
{
	for (char *end = (char *)list;; end++) {
		const char *text = end;
		long pid = strtol(text, &end, 10);

		/* White space also separates, so that -p "$(pgrep ...)" works. */
		if (end == text || pid < 1 || pid > INT_MAX || !strchr(", \n", *end))
			argp_error(state, "'%s' is not a list of pids, such as 4121,4122", list);
		vector_push(pids, (pid_t)pid);
		if (!*end)
			return;
	}
}

int command_status(bool done, const struct error *error)
{
	if (!done)
		say("%s", error->text);
	else if (fflush(stdout) || ferror(stdout))
		say("cannot write to stdout: %s", strerror(errno));
	else
		return EXIT_SUCCESS;
	return EXIT_FAILURE;
}
