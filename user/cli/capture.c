/* sudo commbpf -p PID */
#include "capture/capture.h"

#include <bpf/libbpf.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/commands.h"
#include "formats/output_file.h"
#include "formats/summary_formats.h"
#include "formats/trace_writer.h"

/* How far the file may lag behind the job. */
enum { TICK_MS = 100 };

struct options {
	pid_list roots;
	int64_t duration_ns; /* 0 for no limit */
	const char *output;
	enum detail detail;
	bool verbose;
};

enum { DETAIL = 0x100 };

static void parse_pids(const struct argp_state *state, const char *list, pid_list *pids)
{
	for (char *end = (char *)list;; end++) {
		const char *text = end;
		long pid = strtol(text, &end, 10);

		/* Any white space also separates, so that -p "$(pgrep ...)" works. */
		if (end == text || pid < 1 || pid > INT_MAX || !strchr(", \n", *end))
			argp_error(state, "'%s' is not a list of pids, such as 4121,4122", list);
		vector_push(pids, (pid_t)pid);
		if (!*end)
			return;
	}
}

static enum detail parse_detail(const struct argp_state *state, const char *text)
{
	for (enum detail detail = 0; detail < DETAILS; detail++)
		if (strcmp(text, detail_names[detail]) == 0)
			return detail;
	argp_error(state, "--detail is coll, proxy or step, not '%s'", text);
	return DETAIL_PROXY;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case 'p':
		parse_pids(state, text, &options->roots);
		break;
	case 'd':
		options->duration_ns = option_time_ns(state, text);
		if (!options->duration_ns)
			argp_error(state, "the duration must be more than zero");
		break;
	case 'o':
		options->output = text;
		break;
	case DETAIL:
		options->detail = parse_detail(state, text);
		break;
	case 'v':
		options->verbose = true;
		break;
	case ARGP_KEY_ARG:
		argp_error(state, "unexpected '%s'; pids follow -p, with commas between", text);
		break;
	case ARGP_KEY_END:
		if (!options->roots.count)
			argp_error(state, "name the job to trace with -p PID");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp parser = {
	.options =
		(const struct argp_option[]){
			{ "pid", 'p', "PID[,PID...]",
			  .doc = "Trace these processes and their descendants" },
			{ "duration", 'd', "TIME",
			  .doc = "Stop after TIME, as in 10s (default: at Ctrl-C or the job's "
				 "exit)" },
			{ "output", 'o', "FILE",
			  .doc = "Write the trace to FILE (default: commbpf-HOST-TIME.json); %h is "
				 "the host, .gz compresses, - is stdout" },
			{ "detail", DETAIL, "LEVEL",
			  .doc = "coll: launches only; proxy (default): with proxy ops, which time "
				 "them; step: with every network step" },
			{ "verbose", 'v', .doc = "Show libbpf's messages" },
			{ 0 },
		},
	.parser = parse_option,
	.args_doc = "-p PID[,PID...]\nreport TRACE...",
	.doc = "Traces the NCCL communication of a running job, which needs no restart or plugin.\v"
	       "Examples:\n"
	       "  sudo commbpf -p 4121 -d 10s -o trace.json\n"
	       "  commbpf report trace.json --json\n\n"
	       "Open a trace at https://ui.perfetto.dev.",
};

static volatile sig_atomic_t caught_signal;

static void on_signal(int number)
{
	caught_signal = number;
}

/* Handlers stay in place: under sudo, one Ctrl-C can arrive twice. */
static void catch_signals(void)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART }, hangup;

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN)
		sigaction(SIGHUP, &action, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

/* Each process takes two descriptors. */
static void raise_file_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

struct recording {
	const struct options *options;
	struct capture *capture;
	struct output_file output;
	struct trace_writer writer;
	struct summary summary;
};

static void deliver(void *context, struct event event)
{
	struct recording *recording = context;

	trace_writer_add(&recording->writer, event);
	summary_add(&recording->summary, event);
}

static void show_progress(const struct recording *recording, int64_t elapsed_ns)
{
	fprintf(stderr, "\r\033[K%.1f s, %" PRIu64 " spans, %" PRIu64 " lost", elapsed_ns / 1e9,
		recording->writer.spans, capture_lost(recording->capture));
}

/* Returns why the capture ends, or NULL if the output has failed. */
static const char *follow(struct recording *recording, bool terminal, struct error *error)
{
	int64_t start_ns = clock_ns(CLOCK_MONOTONIC), shown_ns = 0;
	int64_t limit_ns = recording->options->duration_ns ?: INT64_MAX / 2;

	while (output_flush(&recording->output, error)) {
		int64_t elapsed_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;

		if (caught_signal)
			return "signal";
		if (elapsed_ns >= limit_ns)
			return "duration";
		if (terminal && elapsed_ns - shown_ns >= 2 * TICK_MS * NS_PER_MS)
			show_progress(recording, shown_ns = elapsed_ns);
		if (!capture_poll(recording->capture,
				  MIN(howmany(limit_ns - elapsed_ns, NS_PER_MS), TICK_MS)))
			return "exit";
	}
	return NULL;
}

static bool record(struct recording *recording, struct error *error)
{
	bool terminal = isatty(STDERR_FILENO);

	recording->writer = trace_writer_new(recording->output.stream);
	capture_start(recording->capture, (struct sink){ deliver, recording });
	say("tracing %zu process%s into %s; Ctrl-C stops", recording->summary.processes,
	    recording->summary.processes == 1 ? "" : "es", recording->output.name);

	const char *reason = follow(recording, terminal, error);

	capture_stop(recording->capture, reason ?: "error");
	if (terminal)
		fputs("\r\033[K", stderr);
	summary_finish(&recording->summary);
	summary_print_text(&recording->summary, stderr);
	if (!reason || !output_finish(&recording->output, error))
		return false;
	say("wrote %" PRIu64 " spans to %s", recording->writer.spans, recording->output.name);
	return true;
}

static bool run(struct recording *recording, struct error *error)
{
	const struct options *options = recording->options;

	recording->capture = capture_new(&options->roots, options->detail, error);
	if (!recording->capture || !output_open(&recording->output, options->output, error))
		return false;
	catch_signals();
	if (capture_attach(recording->capture, error) &&
	    (!caught_signal || fail(error, "interrupted before the capture began")) &&
	    output_begin(&recording->output, error))
		return record(recording, error);
	output_abandon(&recording->output);
	return false;
}

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list values)
{
	return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, values);
}

int capture_command(int argc, char **argv)
{
	struct options options = { .detail = DETAIL_PROXY };
	struct recording recording = { .options = &options, .summary = summary_new(SELECT_ALL) };
	struct error error;

	argp_parse(&parser, argc, argv, 0, NULL, &options);
	libbpf_set_print(options.verbose ? print_libbpf : NULL);
	raise_file_limit();

	bool done = run(&recording, &error);

	if (!done)
		say("%s", error.text);
	if (recording.capture)
		capture_free(recording.capture);
	output_free(&recording.output);
	trace_writer_free(&recording.writer);
	summary_free(&recording.summary);
	free(options.roots.items);
	return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
