#include "cli/job_options.h"

#include <string.h>

#include "cli/commands.h"

double option_budget(const struct argp_state *state, const char *text)
{
	if (strcmp(text, "none") == 0)
		return 0;

	double budget = option_percent(state, text);

	if (budget < 0.000999 || budget > 0.5)
		argp_error(state, "--budget is from 0.1%% to 50%%, or none");
	return budget;
}
