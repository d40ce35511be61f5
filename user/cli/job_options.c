#include "cli/job_options.h"

#include <string.h>

#include "cli/commands.h"
#include "target/slurm.h"

enum { ALL = 0x1100, SLURM_JOB };

/* Only Slurm's controller knows which job is a given task of an array, or part of a larger job. */
static uint32_t parse_slurm_job(const struct argp_state *state, const char *text)
{
	uint32_t job = slurm_parse_job(text);

	if (!job && strpbrk(text, "_+"))
		argp_error(state,
			   "--slurm-job takes the plain id that `squeue -h -o %%A -j %s` prints",
			   text);
	if (!job)
		argp_error(state, "'%s' is not the id of a Slurm job, such as 81723", text);
	return job;
}

static error_t parse_job(int key, char *text, struct argp_state *state)
{
	struct job_options *job = state->input;
	struct error error;

	switch (key) {
	case 'p':
		option_pids(state, text, &job->roots);
		break;
	case ALL:
		job->all = true;
		break;
	case SLURM_JOB:
		if (job->slurm_job)
			argp_error(state, "--slurm-job takes one job");
		job->slurm_job = parse_slurm_job(state, text);
		break;
	case ARGP_KEY_END:
		if (!!job->roots.count + job->all + !!job->slurm_job + !!job->command != 1)
			argp_error(state,
				   "name the job with one of -p PID%s, or with --slurm-job ID",
				   job->takes_command ? ", --all and -- COMMAND" : " and --all");
		break;
	case ARGP_KEY_SUCCESS:
		if (job->slurm_job && !slurm_list_roots(job->slurm_job, &job->roots, &error))
			exit(command_status(false, &error));
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

const struct argp job_parser = {
	.options =
		(const struct argp_option[]){
			{ "pid", 'p', "PID[,PID...]",
			  .doc = "These processes and their descendants" },
			{ "slurm-job", SLURM_JOB, "ID",
			  .doc = "The steps of this Slurm job that are running on this node" },
			{ "all", ALL, .doc = "Every process that uses a supported library" },
			{ 0 },
		},
	.parser = parse_job,
};

double option_budget(const struct argp_state *state, const char *text)
{
	if (strcmp(text, "none") == 0)
		return 0;

	double budget = option_percent(state, text);

	if (budget < 0.000999 || budget > 0.5)
		argp_error(state, "--budget is from 0.1%% to 50%%, or none");
	return budget;
}
