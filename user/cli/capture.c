/* sudo commbpf -p PID, --slurm-job ID, --all or -- COMMAND */
#include <bpf/libbpf.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/job_options.h"
#include "cli/plugin_file.h"
#include "cli/recording.h"
#include "formats/units.h"
#include "libs/logs/names.h"

#define DEFAULT_WAIT_NS (5 * NS_PER_S)
#define DEFAULT_FILE_BYTES (UINT64_C(2) << 30)
#define DEFAULT_HISTORY_BYTES (UINT64_C(256) << 20)

struct options {
	struct recording_options recording;
	struct job_options job;
	bool verbose;
};

enum { DETAIL = 0x100, WAIT, MAX_SIZE, LAST, NO_HOLD, LOGS, GPU_TIME, BUDGET };

static enum detail parse_detail(const struct argp_state *state, const char *text)
{
	for (enum detail detail = 0; detail < DETAILS; detail++)
		if (strcmp(text, detail_names[detail]) == 0)
			return detail;
	argp_error(state, "--detail is coll, proxy or step, not '%s'", text);
	return DETAIL_PROXY;
}

static struct log_request parse_logs(const struct argp_state *state, const char *text)
{
	struct log_request request;
	struct error error;

	if (!log_parse_request(text, &request, &error))
		argp_error(state, "--logs: %s", error.text);
	return request;
}

static void settle(const struct argp_state *state, struct options *options)
{
	struct recording_options *recording = &options->recording;
	struct store_options *store = &recording->store;

	if (store->pattern && strcmp(store->pattern, "-") == 0 &&
	    (store->last_ns || options->job.command))
		argp_error(state, options->job.command ? "stdout is the command's; give -o a file"
						       : "--last writes files; give -o a file");
	if (recording->request.gpu_time && recording->request.detail == DETAIL_COLL)
		argp_error(state, "--detail coll times nothing, so it does not go with --gpu-time");
	if (!store->most_bytes)
		store->most_bytes = store->last_ns ? DEFAULT_HISTORY_BYTES : DEFAULT_FILE_BYTES;
	if (recording->wait_ns == UNKNOWN)
		recording->wait_ns = MIN(recording->duration_ns ?: INT64_MAX, DEFAULT_WAIT_NS);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;
	struct recording_options *recording = &options->recording;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->job;
		break;
	case 'd':
		recording->duration_ns = option_length_ns(state, text);
		break;
	case WAIT:
		recording->wait_ns = option_time_ns(state, text);
		break;
	case DETAIL:
		recording->request.detail = parse_detail(state, text);
		break;
	case LOGS:
		recording->request.logs = parse_logs(state, text);
		break;
	case GPU_TIME:
		recording->request.gpu_time = true;
		break;
	case BUDGET:
		recording->request.budget = option_budget(state, text);
		break;
	case 'o':
		recording->store.pattern = text;
		break;
	case MAX_SIZE:
		if (!units_parse_bytes(text, &recording->store.most_bytes) ||
		    recording->store.most_bytes < STORE_LEAST_BYTES)
			argp_error(state, "'%s' is not a size of 64K or more, such as 500M", text);
		break;
	case LAST:
		recording->store.last_ns = option_length_ns(state, text);
		break;
	case NO_HOLD:
		recording->holds = false;
		break;
	case 'v':
		options->verbose = true;
		break;
	case ARGP_KEY_ARG:
		if (!state->quoted || state->next <= state->quoted)
			argp_error(state,
				   "unexpected '%s'; pids follow -p, and a command follows --",
				   text);
		options->job.command = state->argv + state->next - 1;
		state->next = state->argc;
		break;
	case ARGP_KEY_END:
		settle(state, options);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp_option option_list[] = {
	{ .doc = "How to trace:", .group = 2 },
	{ "wait", WAIT, "TIME",
	  .doc = "How long to wait for a running job to load a library (default: 5s)" },
	{ "no-hold", NO_HOLD,
	  .doc = "Do not use ptrace on COMMAND, at the risk of missing its first calls" },
	{ "duration", 'd', "TIME",
	  .doc = "Stop after TIME, as in 10s (default: at Ctrl-C or the job's exit)" },
	{ "detail", DETAIL, "LEVEL",
	  .doc = "coll: launches only; proxy (default): with proxy ops, which time them; "
		 "step: with every network step, and MPI's polls" },
	{ "logs", LOGS, "LEVEL[:SUBSYS,...]",
	  .doc = "Recover NCCL's and MSCCL++'s log lines, named as in NCCL_DEBUG and "
		 "NCCL_DEBUG_SUBSYS: warn, or info:init,net" },
	{ "gpu-time", GPU_TIME,
	  .doc = "Time NCCL's collectives on the GPU, through a profiler plugin that COMMAND is "
		 "given. A running job needs one already." },
	{ "budget", BUDGET, "PERCENT",
	  .doc = "Take no more than this of any rank's time, as in 1%, by tracing only in windows. "
		 "Totals are then estimates." },
	{ .doc = "Where to write:" },
	{ "output", 'o', "FILE",
	  .doc = "The trace (default: commbpf-HOST-TIME.json); %h is the host, "
		 ".gz compresses, - is stdout" },
	{ "max-size", MAX_SIZE, "SIZE",
	  .doc = "End the trace at SIZE, and go on with the summary (default: 2G; 256M with "
		 "--last)" },
	{ "last", LAST, "TIME",
	  .doc = "Keep only the last TIME, in memory, and write it to a new numbered file on "
		 "SIGUSR1 and at the end" },
	{ "verbose", 'v', .doc = "Show libbpf's messages" },
	{ 0 },
};

static const struct argp parser = {
	.options = option_list,
	.parser = parse_option,
	.children = (const struct argp_child[]){ { &job_parser, 0, "What to trace:", 1 }, { 0 } },
	.args_doc = "-p PID[,PID...]\n--slurm-job ID\n--all\n-- COMMAND..."
		    "\nstatus -p PID\ntop -p PID\nserve --all\ndiagnose TRACE..."
		    "\nreport TRACE...\ndiff BASE NEW\nmerge TRACE... -o FILE"
		    "\nexport TRACE... --to FORMAT -o PATH\ndoctor [-p PID]\nplugin -o FILE",
	.doc = "Traces the NCCL, MPI, ARMCI and Gloo communication of a running job, which needs "
	       "no restart or plugin.\v"
	       "Examples:\n"
	       "  sudo commbpf -p 4121 -d 10s -o trace.json\n"
	       "  sudo -E commbpf -- env \"PATH=$PATH\" torchrun train.py\n"
	       "  commbpf report trace.json --json\n\n"
	       "Open a trace at https://ui.perfetto.dev.",
};

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list values)
{
	return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, values);
}

static int trace_command(struct options *options)
{
	struct child child;
	struct error error;

	if (!child_prepare(&child, options->job.command, &error)) {
		say("%s", error.text);
		return EXIT_ONLY_COMMBPF_FAILED;
	}
	vector_push(&options->recording.roots, child.pid);

	bool done = record(&options->recording, &child, &error);

	if (!done)
		say("%s", error.text);
	if (child.gate >= 0)
		child_cancel(&child);
	/* The capture is over, so nothing is lost if this wait is ended. */
	signal(SIGTERM, SIG_DFL);
	return child_wait(&child) ?: done ? EXIT_SUCCESS : EXIT_ONLY_COMMBPF_FAILED;
}

static int trace_command_on_gpu(struct options *options)
{
	struct error error;

	if (plugin_lend(&error))
		return trace_command(options);
	say("%s", error.text);
	return EXIT_ONLY_COMMBPF_FAILED;
}

static int trace_running(const struct options *options)
{
	struct error error;

	if (record(&options->recording, NULL, &error))
		return EXIT_SUCCESS;
	say("%s", error.text);
	return EXIT_FAILURE;
}

int capture_command(int argc, char **argv)
{
	struct options options = {
		.recording = { .request.detail = DETAIL_PROXY, .wait_ns = UNKNOWN, .holds = true },
		.job.takes_command = true,
	};

	argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, &options);
	options.recording.roots = options.job.roots;
	libbpf_set_print(options.verbose ? print_libbpf : NULL);

	int status = !options.job.command		  ? trace_running(&options)
		     : options.recording.request.gpu_time ? trace_command_on_gpu(&options)
							  : trace_command(&options);

	free(options.recording.roots.items);
	return status;
}
