/* Each command takes its own arguments, from its name on, and returns the exit status. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include <argp.h>
#include <stdint.h>

enum { EXIT_USAGE = 2 };

int capture_command(int argc, char **argv);
int report_command(int argc, char **argv);

/* Exits with a usage error unless `text` is a length of time. Returns nanoseconds. */
int64_t option_time_ns(const struct argp_state *state, const char *text);

#endif
