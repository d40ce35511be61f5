/* The options that `top` and `serve` share. */
#ifndef CLI_LIVE_OPTIONS_H
#define CLI_LIVE_OPTIONS_H

#include "cli/job_options.h"
#include "live/monitor.h"

struct live_options {
	struct job_options job;
	struct monitor_options monitor;
};

/* A child parser. Its input is a `struct live_options`, to which it gives the defaults. */
extern const struct argp live_parser;

#endif
