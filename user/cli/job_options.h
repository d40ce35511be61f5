/* The options of the commands that attach to a job. */
#ifndef CLI_JOB_OPTIONS_H
#define CLI_JOB_OPTIONS_H

#include <argp.h>

/* Exits with a usage error unless `text` is a budget. Returns a share of 1, or 0 for "none". */
double option_budget(const struct argp_state *state, const char *text);

#endif
