/* Each command takes its own arguments, from its name on, and returns the exit status. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include <argp.h>

#include "analysis/selection.h"
#include "target/process.h"

enum { EXIT_USAGE = 2, EXIT_FOUND, EXIT_CANNOT_TELL };

int capture_command(int argc, char **argv);
int diagnose_command(int argc, char **argv);
int diff_command(int argc, char **argv);
int doctor_command(int argc, char **argv);
int export_command(int argc, char **argv);
int merge_command(int argc, char **argv);
int plugin_command(int argc, char **argv);
int report_command(int argc, char **argv);
int serve_command(int argc, char **argv);
int status_command(int argc, char **argv);
int top_command(int argc, char **argv);

/* A child parser for --from, --until and --comm. Its input is a `struct selection`. */
extern const struct argp selection_parser;

/* One for --skip, with the same input. It stands apart because only a summary heeds it. */
extern const struct argp skip_parser;

/* The traces that a command reads, and the part of them that it is about. */
struct input_options {
	char **paths;
	size_t path_count;
	struct selection selection;
};

/* A child parser for TRACE... and the selection. Its input is a `struct input_options`. */
extern const struct argp input_parser;

/* Whether writing to `path` would replace one of the traces. */
bool is_an_input(const struct input_options *input, const char *path);

/* Exits with a usage error unless `text` is a length of time. Returns nanoseconds. */
int64_t option_time_ns(const struct argp_state *state, const char *text);

/* The same, and zero is refused too. */
int64_t option_length_ns(const struct argp_state *state, const char *text);

/* Exits with a usage error unless `text` is a percentage. Returns a share of 1. */
double option_percent(const struct argp_state *state, const char *text);

/* Exits with a usage error unless `list` is one of pids. Appends them. */
void option_pids(const struct argp_state *state, const char *list, pid_list *pids);

/* For a command whose result is on stdout: says what went wrong, there too, and gives the status.
 */
int command_status(bool done, const struct error *error);

struct findings;

/* For a command that looks for faults, and has printed what it found. */
int findings_status(const struct findings *findings);

#endif
