#include "cli/recording.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/log_echo.h"
#include "diagnosis/diagnosis.h"
#include "diagnosis/finding_formats.h"
#include "formats/summary_formats.h"
#include "formats/units.h"
#include "libs/library.h"

#define PROGRESS_PERIOD_NS (200 * NS_PER_MS)
#define CLEAR_LINE "\r\033[K"

/* Collectives of each rank, so that a capture's memory does not grow with its length. */
enum { MOST_REMEMBERED = 2048 };

struct recording {
	const struct recording_options *options;
	struct child *child;
	struct hold hold;
	struct capture *capture;
	struct trace_store store;
	struct summary summary;
	struct diagnosis diagnosis;
	struct trace_end full_at; /* has a reason once the trace has reached its size */
	struct log_echo *echo;	  /* or NULL */
	bool shows_progress, warned_of_cost;
	pid_t saver; /* is writing out the recent past */
	bool a_save_failed;
};

static volatile sig_atomic_t stop_asked, save_asked;

static void on_signal(int number)
{
	*(number == SIGUSR1 ? &save_asked : &stop_asked) = true;
}

/* Handlers stay in place: under sudo, one Ctrl-C can arrive twice. */
static void catch_signals(bool has_child)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART }, hangup;

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGUSR1, &action, NULL);
	if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN)
		sigaction(SIGHUP, &action, NULL);
	/* What is sent to the whole process group is meant for the command. */
	if (has_child) {
		signal(SIGQUIT, SIG_IGN);
		signal(SIGUSR2, SIG_IGN);
	}
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

/* A full trace still takes the call sites of its spans, and ends when none is owed. */
static void store_when_full(struct recording *recording, struct event event)
{
	if (event.kind == EVENT_SITE && event.site->time_ns <= recording->full_at.time_ns)
		store_add(&recording->store, event);
	if (!capture_sites_owed(recording->capture))
		store_add(&recording->store,
			  (struct event){ EVENT_END, .end = &recording->full_at });
}

/* The summary says so too, but a capture can run for hours. */
static void warn_if_costly(struct recording *recording, const struct trace_cost *cost)
{
	int64_t interval_ns = cost->until_ns - cost->from_ns;

	if (recording->warned_of_cost || recording->options->request.budget || cost->is_last ||
	    !interval_ns || cost->cost_ns <= HIGH_OVERHEAD * interval_ns)
		return;
	recording->warned_of_cost = true;
	say("the probes are taking about %.0f%% of a process's time; --budget 1%% holds that down",
	    100.0 * cost->cost_ns / interval_ns);
}

static void deliver(void *context, struct event event)
{
	struct recording *recording = context;

	if (!recording->full_at.reason && event.kind != EVENT_END &&
	    store_is_full(&recording->store, capture_sites_owed(recording->capture))) {
		recording->full_at = capture_totals(recording->capture, REASON_MAX_SIZE);
		recording->full_at.time_ns = recording->store.writer.latest_ns;
		say("the trace has reached --max-size and ends here; the summary goes on counting");
	}
	if (recording->full_at.reason)
		store_when_full(recording, event);
	else
		store_add(&recording->store, event);
	summary_add(&recording->summary, event);
	diagnosis_add(&recording->diagnosis, event);
	if (event.kind == EVENT_COST)
		warn_if_costly(recording, event.cost);
	if (recording->echo)
		log_echo_add(recording->echo, event);
}

static bool finish_file(struct recording *recording, struct error *error)
{
	struct trace_store *store = &recording->store;

	if (!store_finish(store, &stop_asked, error))
		return false;
	if (store->options.last_ns)
		say("wrote the last %s to %s%s",
		    units_time(store->end.time_ns - store->end.from_ns).text, store->output.name,
		    store->history.shortened ? "; --max-size limits it" : "");
	else
		say("wrote %" PRIu64 " spans to %s", store->writer.spans, store->output.name);
	return true;
}

static bool is_saving(struct recording *recording, int wait_options)
{
	int status;

	if (recording->saver && waitpid(recording->saver, &status, wait_options)) {
		recording->a_save_failed |= status != 0;
		recording->saver = 0;
	}
	return recording->saver;
}

/* A forked copy can close the open spans and take its time, while this one goes on as it was. */
static void save_recent_past(struct recording *recording)
{
	struct error error;

	save_asked = false;
	recording->saver = fork();
	if (recording->saver < 0) {
		say("cannot start a process to write the trace: %s", strerror(errno));
		recording->saver = 0;
	} else if (!recording->saver) {
		closefrom(STDERR_FILENO + 1);
		if (recording->echo)
			log_echo_leave(recording->echo);
		recording->echo = NULL;
		capture_conclude(recording->capture, "signal");
		if (finish_file(recording, &error))
			_exit(EXIT_SUCCESS);
		say("%s", error.text);
		_exit(EXIT_FAILURE);
	}
}

static void show_progress(const struct recording *recording, int64_t elapsed_ns)
{
	fprintf(stderr, CLEAR_LINE "%.1f s, %" PRIu64 " spans, %" PRIu64 " lost\r",
		elapsed_ns / 1e9, recording->store.writer.spans,
		capture_totals(recording->capture, "").lost);
}

/* Returns why the capture ends, or NULL if the output has failed. */
static const char *follow(struct recording *recording, struct error *error)
{
	int64_t limit_ns = recording->options->duration_ns ?: INT64_MAX / 2, shown_ns = 0;

	for (;;) {
		int64_t elapsed_ns = capture_elapsed_ns(recording->capture);
		enum store_state store = store_tick(&recording->store, elapsed_ns, error);

		if (store == STORE_FAILED)
			return NULL;
		if (stop_asked)
			return "signal";
		if (elapsed_ns >= limit_ns)
			return REASON_DURATION;
		if (recording->child && child_has_ended(recording->child))
			return "exit";
		if (!is_saving(recording, WNOHANG) && save_asked &&
		    recording->options->store.last_ns)
			save_recent_past(recording);
		if (recording->shows_progress && elapsed_ns - shown_ns >= PROGRESS_PERIOD_NS)
			show_progress(recording, shown_ns = elapsed_ns);
		/* Behind a slow output the rings fill up, which is where losses are counted. */
		if (!capture_poll(recording->capture,
				  MIN(howmany(limit_ns - elapsed_ns, NS_PER_MS), CAPTURE_TICK_MS),
				  store == STORE_READY))
			return "exit";
	}
}

static void say_start(const struct recording *recording, size_t processes)
{
	const struct store_options *store = &recording->options->store;
	struct error what, where;

	if (recording->child)
		fail(&what, "process %d and its descendants", recording->child->pid);
	else
		fail(&what, "%zu process%s", processes, processes == 1 ? "" : "es");
	if (store->last_ns)
		fail(&where, ", keeping the last %s; kill -USR1 %d writes it out",
		     units_time(store->last_ns).text, getpid());
	else
		fail(&where, " into %s", recording->store.output.name);
	say("tracing %s%s%s", what.text, where.text, recording->child ? "" : "; Ctrl-C stops");
}

static void print_findings(struct diagnosis *diagnosis)
{
	diagnosis_finish(diagnosis);
	if (diagnosis->findings.list.count)
		fputc('\n', stderr);
	findings_print_text(&diagnosis->findings, stderr);
	if (diagnosis->findings.doubt)
		fprintf(stderr, "%s\n", diagnosis->findings.doubt);
}

static void say_why_no_gpu_time(void)
{
	for (size_t i = 0; i < library_count; i++)
		if (libraries[i]->gpu_time_advice)
			say("nothing was timed on the GPU. %s", libraries[i]->gpu_time_advice);
}

static bool run(struct recording *recording, struct error *error)
{
	if (recording->options->request.logs.level)
		recording->echo = log_echo_new(recording->shows_progress ? CLEAR_LINE : "");
	say_start(recording,
		  capture_start(recording->capture, (struct sink){ deliver, recording }));
	if (recording->child)
		child_start(recording->child);

	const char *reason = follow(recording, error);

	capture_stop(recording->capture, reason ?: "error");
	if (recording->shows_progress)
		fputs(CLEAR_LINE, stderr);
	is_saving(recording, 0);
	summary_finish(&recording->summary);
	summary_print_text(&recording->summary, stderr);
	if (recording->options->request.gpu_time && !recording->summary.gpu_timers.count)
		say_why_no_gpu_time();
	print_findings(&recording->diagnosis);
	return reason && finish_file(recording, error) &&
	       (!recording->a_save_failed || fail(error, "an earlier file could not be written"));
}

/* The whole node, and a command yet to start, may rightly have no library for a long time. */
static bool find_job(struct recording *recording, struct error *error)
{
	const struct recording_options *options = recording->options;
	int64_t until_ns = clock_ns(CLOCK_MONOTONIC) + options->wait_ns;
	enum search search = capture_search(recording->capture, error);

	if (!options->roots.count || recording->child)
		return true;

	bool shows_wait = search == SEARCH_NOTHING_YET && recording->shows_progress;

	if (shows_wait)
		fputs("waiting for the job to load a library\r", stderr);
	while (search == SEARCH_NOTHING_YET && clock_ns(CLOCK_MONOTONIC) < until_ns) {
		usleep(CAPTURE_TICK_MS * 1000);
		search = capture_search(recording->capture, error);
	}
	if (shows_wait)
		fputs(CLEAR_LINE, stderr);
	return search == SEARCH_FOUND;
}

static bool prepare(struct recording *recording, struct error *error)
{
	const struct recording_options *options = recording->options;

	recording->capture =
		capture_new(&options->roots, options->request, &recording->hold, error);
	if (!recording->capture || !find_job(recording, error) ||
	    !store_open(&recording->store, options->store, error))
		return false;
	catch_signals(recording->child);
	if (recording->child && options->holds &&
	    !hold_start(&recording->hold, recording->child->pid))
		say("cannot hold the command while it loads libraries (ptrace: %s), so its first "
		    "calls may be missed",
		    strerror(errno));
	return capture_attach(recording->capture, error) &&
	       (!stop_asked || fail(error, "interrupted before the capture began")) &&
	       store_begin(&recording->store, error);
}

bool record(const struct recording_options *options, struct child *child, struct error *error)
{
	struct recording recording = {
		.options = options,
		.child = child,
		.hold.socket = -1,
		.summary = summary_new(SELECT_ALL),
		.diagnosis = diagnosis_new(SELECT_ALL, MOST_REMEMBERED),
		/* A command has the terminal to itself. */
		.shows_progress = !child && isatty(STDERR_FILENO),
	};

	bool done = prepare(&recording, error) && run(&recording, error);

	hold_stop(&recording.hold);
	if (recording.capture)
		capture_free(recording.capture);
	store_free(&recording.store);
	summary_free(&recording.summary);
	diagnosis_free(&recording.diagnosis);
	if (recording.echo)
		log_echo_finish(recording.echo, &stop_asked);
	return done;
}
