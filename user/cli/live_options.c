#include "cli/live_options.h"

#include "cli/commands.h"

#define DEFAULT_BUDGET 0.01

enum { BUDGET = 0x1200, STUCK_AFTER };

static error_t parse_live(int key, char *text, struct argp_state *state)
{
	struct live_options *options = state->input;
	struct monitor_options *monitor = &options->monitor;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->job;
		monitor->roots = &options->job.roots;
		monitor->budget = DEFAULT_BUDGET;
		monitor->budget_is_optional = true;
		monitor->stuck_after_ns = DEFAULT_STUCK_AFTER_NS;
		break;
	case BUDGET:
		monitor->budget = option_budget(state, text);
		monitor->budget_is_optional = false;
		break;
	case STUCK_AFTER:
		monitor->stuck_after_ns = option_length_ns(state, text);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

const struct argp live_parser = {
	.options =
		(const struct argp_option[]){
			{ "budget", BUDGET, "PERCENT",
			  .doc = "The share of a process's time that probes may take, or none "
				 "(default 1% where the kernel allows it)" },
			{ "stuck-after", STUCK_AFTER, "TIME",
			  .doc = "What has not moved for this long is stuck (default 10s)" },
			{ 0 },
		},
	.parser = parse_live,
	.children = (const struct argp_child[]){ { .argp = &job_parser }, { 0 } },
};
