/* The options of the commands that attach to a job. */
#ifndef CLI_JOB_OPTIONS_H
#define CLI_JOB_OPTIONS_H

#include <argp.h>

#include "target/process.h"

struct job_options {
	pid_list roots; /* after parsing, none only for --all or a command; the caller frees them */
	bool all;
	uint32_t slurm_job; /* or 0 */

	/* For the parent parser to set, if a command is another way to name the job. */
	bool takes_command;
	char **command;
};

/*
 * A child parser for -p, --all and --slurm-job, of which it demands one. Its input is a zeroed
 * `struct job_options`. It exits with a failure if a Slurm job has no process here.
 */
extern const struct argp job_parser;

/* Exits with a usage error unless `text` is a budget. Returns a share of 1, or 0 for "none". */
double option_budget(const struct argp_state *state, const char *text);

#endif
