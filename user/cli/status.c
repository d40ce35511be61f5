/* commbpf status -p PID, --slurm-job ID or --all */
#include <signal.h>
#include <string.h>

#include "capture/snapshot.h"
#include "cli/commands.h"
#include "cli/job_options.h"
#include "diagnosis/diagnosis.h"
#include "diagnosis/finding_formats.h"
#include "formats/states.h"
#include "formats/trace_store.h"

enum { STATUS_FORMAT = 1 };

struct options {
	struct job_options job;
	bool json;
	int64_t stuck_after_ns;
	const char *output;
};

enum { JSON = 0x100, STUCK_AFTER };

static bool writes_stdout(const struct options *options)
{
	return options->output && strcmp(options->output, "-") == 0;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->job;
		break;
	case JSON:
		options->json = true;
		break;
	case 'o':
		options->output = text;
		break;
	case STUCK_AFTER:
		options->stuck_after_ns = option_length_ns(state, text);
		break;
	case ARGP_KEY_END:
		if (options->json && writes_stdout(options))
			argp_error(state, "--json takes stdout; give -o a file");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp_option option_list[] = {
	{ "stuck-after", STUCK_AFTER, "TIME",
	  .doc = "What has not moved for this long is stuck (default 10s)" },
	{ "json", JSON, .doc = "Print JSON instead of tables" },
	{ "output", 'o', "FILE", .doc = "Save the snapshot as a trace; - is stdout, %h the host" },
	{ 0 },
};

static const struct argp parser = {
	.options = option_list,
	.parser = parse_option,
	.children = (const struct argp_child[]){ { .argp = &job_parser }, { 0 } },
	.doc = "Shows what each rank is doing and whether the job is stuck. It reads memory and "
	       "places no probe, so the right to ptrace is enough.\vIt exits with 0 if the job is "
	       "moving or idle, 3 if it is stuck, and 4 if its progress cannot be seen.",
};

static const char *verdict_of(const struct findings *findings, const struct states *states)
{
	return findings->list.count	      ? "stuck"
	       : findings->is_blind	      ? "unknown"
	       : states_show_progress(states) ? "progress"
					      : "idle";
}

static void gather_first(void *states, struct event event)
{
	if (event.kind == EVENT_WARNING)
		say("%s", event.warning->message);
	states_add(states, event);
}

static void print_json(const struct findings *findings, const struct states *states)
{
	yajl_gen json = json_new(stdout, true);

	json_open_object(json, NULL);
	json_integer(json, "format", STATUS_FORMAT);
	json_text(json, "verdict", verdict_of(findings, states));
	findings_put_json(findings, json);
	states_put_json(states, json);
	json_close_object(json);
	yajl_gen_free(json);
}

/* A snapshot cannot show a straggler or a slow link, so it does not say that there is none. */
static void print_verdict(const struct findings *findings, const struct states *states, FILE *out)
{
	if (findings_status(findings)) {
		findings_print_verdict(findings, out);
		return;
	}
	fputs(states_show_progress(states) ? "The job is making progress.\n"
					   : "The job is idle or computing.\n",
	      out);
	vector_for_each(&findings->notes, note)
		fprintf(out, "%s\n", *note);
}

static volatile sig_atomic_t stop_asked;

static void ask_to_stop(int number)
{
	stop_asked = number;
}

/* Returns the exit status. */
static int examine(struct snapshot *snapshot, const struct options *options)
{
	FILE *out = writes_stdout(options) ? stderr : stdout;
	struct diagnosis diagnosis = diagnosis_new(SELECT_ALL, SIZE_MAX);
	struct states states = { 0 };

	/* A second one ends commbpf. */
	sigaction(SIGINT,
		  &(struct sigaction){ .sa_handler = ask_to_stop,
				       .sa_flags = SA_RESTART | SA_RESETHAND },
		  NULL);
	snapshot_deliver(snapshot, (struct sink){ gather_first, &states });
	if (!options->json)
		states_print_text(&states, out);
	fflush(out);
	states_free(&states);

	snapshot_watch(snapshot, &stop_asked);
	snapshot_deliver(snapshot, (struct sink){ states_add, &states });
	snapshot_deliver(snapshot, (struct sink){ diagnosis_add, &diagnosis });
	diagnosis_finish(&diagnosis);
	if (options->json)
		print_json(&diagnosis.findings, &states);
	else
		print_verdict(&diagnosis.findings, &states, out);

	int status = findings_status(&diagnosis.findings);

	diagnosis_free(&diagnosis);
	states_free(&states);
	return status;
}

static bool save(const struct snapshot *snapshot, struct trace_store *store, struct error *error)
{
	static const volatile sig_atomic_t patient;

	if (!store_begin(store, error))
		return false;
	snapshot_deliver(snapshot, (struct sink){ store_add, store });
	return store_finish(store, &patient, error);
}

int status_command(int argc, char **argv)
{
	struct options options = { .stuck_after_ns = DEFAULT_STUCK_AFTER_NS };
	struct snapshot *snapshot = NULL;
	int status = EXIT_SUCCESS;
	struct trace_store store;
	struct error error;

	argp_parse(&parser, argc, argv, 0, NULL, &options);

	bool done = (!options.output ||
		     store_open(&store, (struct store_options){ options.output, UINT64_MAX, 0 },
				&error)) &&
		    (snapshot = snapshot_new(&options.job.roots, options.stuck_after_ns, &error));

	if (done) {
		status = examine(snapshot, &options);
		done = !options.output || save(snapshot, &store, &error);
		snapshot_free(snapshot);
	}
	if (options.output)
		store_free(&store);
	free(options.job.roots.items);
	return command_status(done, &error) ?: status;
}
