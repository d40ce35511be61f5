#include "cli/commands.h"

#include "formats/units.h"

int64_t option_time_ns(const struct argp_state *state, const char *text)
{
	int64_t ns = 0;

	if (!units_parse_time(text, &ns))
		argp_error(state, "'%s' is not a time; write it as in 500ms, 10s, 5m or 1h", text);
	return ns;
}
