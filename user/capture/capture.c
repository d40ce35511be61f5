#include "capture/capture.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>

#include "capture/bookends.h"
#include "capture/budget.h"
#include "capture/sampling.h"
#include "capture/targets.h"
#include "util/text.h"

enum { MOST_STORED_WARNINGS = 100, MOST_ANNOUNCED = 1 << 16 };

struct capture {
	struct targets targets;
	struct rings rings;
	struct timeline timeline;
	struct sink sink;
	struct table announced; /* memberships of communicators */
	struct bookends bookends;
	struct budget budget;
	const pid_list *roots;
	struct hold *hold;
	int64_t scanned_ns;
	uint64_t records, warnings;
	bool backlog;
};

static void on_record(void *context, const struct record_header *record, size_t bytes)
{
	struct capture *capture = context;
	uint32_t number = COOKIE_TAP(record->cookie);
	struct tap *tap = number < MAX_TAPS ? capture->targets.taps[number] : NULL;

	capture->records++;
	if (!tap || (tap->phase != TAP_LIVE && tap->phase != TAP_ENDING))
		return;
	if (!tap->source.process)
		targets_announce(&capture->targets, tap);
	tap_decode(tap, record, bytes);
}

/* Each process that is followed takes two descriptors, and each link one. */
static void raise_file_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

struct capture *capture_new(const pid_list *roots, struct request request, struct hold *hold,
			    struct error *error)
{
	struct capture *capture = NEW(struct capture);

	/* If it came ignored, no child could be waited for. */
	signal(SIGCHLD, SIG_DFL);
	raise_file_limit();
	capture->announced = TABLE_OF(uint64_t[3]);
	capture->bookends = bookends_new();
	capture->budget = budget_new();
	capture->roots = roots;
	capture->hold = hold;
	capture->rings = rings_new(on_record, capture);
	capture->targets.rings = &capture->rings;
	capture->targets.timeline = &capture->timeline;
	capture->timeline.request = request;
	if (targets_open(&capture->targets, roots, error))
		return capture;
	capture_free(capture);
	return NULL;
}

static void warn(struct capture *capture, struct error cause)
{
	struct trace_warning warning = { capture_elapsed_ns(capture), text_clean(cause.text) };

	say("%s", cause.text);
	if (capture->warnings++ < MOST_STORED_WARNINGS)
		sink_deliver(&capture->timeline.sink,
			     (struct event){ EVENT_WARNING, .warning = &warning });
}

static void warn_of_omissions(struct capture *capture)
{
	vector_for_each(&capture->targets.omissions, omission)
		warn(capture, *omission);
	capture->targets.omissions.count = 0;
}

static void describe_absence(const struct capture *capture, struct error *error)
{
	struct error titles = { "" }, pids = { "" };

	for (size_t i = 0; i < library_count; i++)
		if (!libraries[i]->companion_of &&
		    library_is_wanted(libraries[i], &capture->timeline.request))
			fail(&titles, "%s%s%s", titles.text, i ? ", " : "", libraries[i]->title);
	vector_for_each(capture->roots, root)
		fail(&pids, "%.200s%s%d", pids.text, *pids.text ? "," : "", *root);
	fail(error,
	     "no supported library (%s) in process %s or its descendants; give the pid of a rank "
	     "or of its launcher, with --wait 5m if the job is still starting",
	     titles.text, pids.text);
}

enum search capture_search(struct capture *capture, struct error *error)
{
	struct targets *targets = &capture->targets;

	family_scan(&targets->family);
	if (targets_count(targets))
		return SEARCH_FOUND;
	if (targets->omissions.count) {
		*error = targets->omissions.items[0];
		return SEARCH_HOPELESS;
	}
	describe_absence(capture, error);
	return targets->family.members.count ? SEARCH_NOTHING_YET : SEARCH_HOPELESS;
}

/* A command that is yet to start has no tap. Of a whole node, one process that can will do. */
static bool check_gpu_time(const struct capture *capture, struct error *error)
{
	const struct tap *tap;
	bool any_can = false;
	struct error why;

	fail(error, "--gpu-time is for NCCL, which this job has not loaded");
	targets_for_each_tap(&capture->targets, tap) {
		const struct library_file *file = tap->use.file;
		struct memory memory = memory_of(tap->pid);

		if (!file->library->check_gpu_time)
			continue;
		if (file->library->check_gpu_time(file->build, &memory,
						  tap->initial_state.code_base, &why)) {
			any_can = true;
			continue;
		}
		fail(error, "process %d cannot give GPU time: %s", tap->pid, why.text);
		if (!capture->targets.family.everyone)
			return false;
		say("process %d cannot give GPU time", tap->pid);
	}
	return any_can || !targets_count(&capture->targets);
}

static bool prepare_budget(struct capture *capture, struct error *error)
{
	struct request *request = &capture->timeline.request;

	if (!request->budget ||
	    (budget_check(&capture->targets, error) &&
	     ((capture->targets.guard = guard_new()) ||
	      fail(error, "cannot set up the budget's alarm: %s", strerror(errno)))))
		return true;
	if (request->budget_is_optional)
		say("going on with no budget: %s", error->text);
	request->budget = 0;
	return request->budget_is_optional;
}

bool capture_attach(struct capture *capture, struct error *error)
{
	traps_measure(&capture->targets.traps, &capture->targets.kernel);
	return prepare_budget(capture, error) && targets_attach(&capture->targets, error) &&
	       (!capture->timeline.request.gpu_time || check_gpu_time(capture, error));
}

/* A communicator is found by each reading, and by a decoder too. */
static void deliver_once(void *context, struct event event)
{
	struct capture *capture = context;

	if (event.kind == EVENT_COMM) {
		uint64_t key[] = { event.comm->process, event.comm->comm, event.comm->rank };

		if (table_get(&capture->announced, key))
			return;
		if (capture->announced.count == MOST_ANNOUNCED)
			table_clear(&capture->announced, NULL);
		table_put(&capture->announced, key, capture);
	}
	sink_deliver(&capture->sink, event);
}

static void keep_to_budget(struct capture *capture)
{
	if (capture->targets.guard)
		budget_step(&capture->budget, &capture->targets);
}

size_t capture_start(struct capture *capture, struct sink sink)
{
	struct trace_start start = { clock_ns(CLOCK_REALTIME), clock_ns(CLOCK_MONOTONIC),
				     .detail = capture->timeline.request.detail,
				     .budget = capture->timeline.request.budget };

	capture->sink = sink;
	capture->timeline.sink = (struct sink){ deliver_once, capture };
	capture->timeline.origin_ns = start.monotonic_ns;
	sink_deliver(&sink, (struct event){ EVENT_START, .start = &start });
	targets_start(&capture->targets, capture->hold, 0);
	keep_to_budget(capture);
	warn_of_omissions(capture);
	return targets_count(&capture->targets);
}

static void start_new_taps(struct capture *capture, pid_t held)
{
	struct error error;

	if (!targets_attach(&capture->targets, &error))
		warn(capture, error);
	targets_start(&capture->targets, capture->hold,
		      held && hold_is_waiting(capture->hold) ? held : 0);
	keep_to_budget(capture);
	warn_of_omissions(capture);
}

static void warn_of_lost_hold(struct capture *capture)
{
	warn(capture, (struct error){ "commbpf was held up, so the command went on without it; the "
				      "first calls of later processes may be missed" });
}

static void serve_hold(struct capture *capture)
{
	pid_t pid = hold_next(capture->hold);

	if (pid == HOLD_GAVE_UP)
		warn_of_lost_hold(capture);
	if (pid <= 0)
		return;

	const struct relative *relative = family_visit(&capture->targets.family, pid);
	const struct target *target = relative ? relative->data : NULL;

	start_new_taps(capture, pid);
	hold_release(capture->hold, target && target->tap_count);
}

static void follow_job(struct capture *capture)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	/* A little early rather than a whole tick late. */
	if (now_ns - capture->scanned_ns < CAPTURE_TICK_MS * NS_PER_MS * 3 / 4)
		return;
	capture->scanned_ns = now_ns;
	family_scan(&capture->targets.family);
	targets_stop_blind(&capture->targets);
	start_new_taps(capture, 0);
}

static void decode_records(struct capture *capture)
{
	struct targets *targets = &capture->targets;
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	bool detached[MAX_TAPS] = { false };
	struct tap *tap;

	/* Closing a link waits for every hit under way, so this drain will reach the tap's last. */
	targets_for_each_tap(targets, tap)
		detached[tap->number] =
			(tap->phase == TAP_ENDING || tap->cut_off_ns) && !tap->links.closing;
	capture->backlog = !rings_drain(&capture->rings);
	targets_for_each_tap(targets, tap) {
		if (tap->phase == TAP_ENDING && detached[tap->number])
			tap_end(tap, tap->window.until_ns);
		if (tap->phase != TAP_LIVE)
			continue;
		if (detached[tap->number] && !tap->is_resting)
			tap_rest(tap);
		tap_tick(tap, now_ns);
		tap_report_cost(tap, now_ns);
	}
	targets_describe_sites(targets);
	warn_of_omissions(capture);
	targets_retire(targets);
}

/*
 * Samples until the time is up, or a process is held, or so much has been decoded that the output
 * may be behind. Returns whether one is held.
 */
static bool sample_for(struct capture *capture, int timeout_ms)
{
	enum { MANY_RECORDS = 4096 };
	struct pollfd sources[] = { { capture->rings.wakeups, POLLIN, 0 },
				    { capture->hold->socket, POLLIN, 0 } };
	int64_t until_ns = clock_ns(CLOCK_MONOTONIC) + timeout_ms * NS_PER_MS;
	uint64_t enough = capture->records + MANY_RECORDS;

	while (timeout_ms > 0 && !capture->backlog && capture->records < enough) {
		int pause_ms = sampling_pass(&capture->targets);

		if (poll(sources, ARRAY_SIZE(sources), MIN(pause_ms, timeout_ms)) < 0 ||
		    sources[1].revents)
			break;
		capture->backlog = !rings_drain(&capture->rings);
		timeout_ms = (until_ns - clock_ns(CLOCK_MONOTONIC)) / NS_PER_MS;
	}
	return poll(&sources[1], 1, 0) > 0;
}

bool capture_poll(struct capture *capture, int timeout_ms, bool decode)
{
	if (decode)
		bookends_step(&capture->bookends, &capture->targets);
	timeout_ms = MIN(timeout_ms, budget_patience_ns(&capture->budget) / NS_PER_MS + 1);
	if (sample_for(capture, decode ? timeout_ms : 0))
		serve_hold(capture);
	keep_to_budget(capture);
	follow_job(capture);
	if (decode)
		decode_records(capture);
	return capture->targets.family.everyone || capture->targets.family.members.count;
}

struct targets *capture_leave_readings(struct capture *capture)
{
	capture->bookends.is_off = true;
	return &capture->targets;
}

int64_t capture_elapsed_ns(const struct capture *capture)
{
	return clock_ns(CLOCK_MONOTONIC) - capture->timeline.origin_ns;
}

size_t capture_sites_owed(const struct capture *capture)
{
	return capture->timeline.sites_owed;
}

struct trace_end capture_totals(const struct capture *capture, const char *reason)
{
	struct trace_end end = capture->targets.retired;
	const struct tap *tap;

	end.reason = reason;
	end.time_ns = capture_elapsed_ns(capture);
	end.records = capture->records;
	for (size_t cause = 0; cause < LOSSES; cause++) {
		targets_for_each_tap(&capture->targets, tap)
			if (tap->decoder)
				end.lost_by_cause[cause] += tap_state(tap)->lost[cause];
		end.lost += end.lost_by_cause[cause];
	}
	return end;
}

static void conclude_at(struct capture *capture, const char *reason, int64_t end_ns)
{
	struct trace_end end = capture_totals(capture, reason);
	struct tap *tap;

	targets_for_each_tap(&capture->targets, tap)
		end_ns = MAX(end_ns, tap->latest_ns);
	targets_for_each_tap(&capture->targets, tap)
		if (tap->phase == TAP_LIVE || tap->phase == TAP_ENDING) {
			tap->window.reason = tap->window.reason ?: reason;
			tap_end(tap, tap->phase == TAP_LIVE ? end_ns
							    : MIN(tap->window.until_ns, end_ns));
		}
	targets_describe_sites(&capture->targets);
	warn_of_omissions(capture);
	call_sites_settle(&capture->targets.sites);
	end.time_ns = end_ns - capture->timeline.origin_ns;
	sink_deliver(&capture->timeline.sink, (struct event){ EVENT_END, .end = &end });
}

void capture_conclude(struct capture *capture, const char *reason)
{
	int64_t end_ns = clock_ns(CLOCK_MONOTONIC);

	bookends_close(&capture->bookends, &capture->targets, end_ns);
	conclude_at(capture, reason, end_ns);
}

void capture_stop(struct capture *capture, const char *reason)
{
	struct tap *tap;

	if (hold_has_given_up(capture->hold))
		warn_of_lost_hold(capture);
	hold_stop(capture->hold);
	targets_for_each_tap(&capture->targets, tap)
		tap_mute(tap);

	int64_t end_ns = clock_ns(CLOCK_MONOTONIC);

	targets_for_each_tap(&capture->targets, tap)
		tap_stop(tap, reason);
	uprobes_detach(&capture->targets.traps.links, DETAIL_COLL);
	/* The links are closing meanwhile, so this takes no extra time. */
	bookends_close(&capture->bookends, &capture->targets, end_ns);
	/* Hundreds of classic probes take far longer, but by then no hit is still under way. */
	targets_for_each_tap(&capture->targets, tap)
		uprobes_wait_until_detached(&tap->links, end_ns + NS_PER_S);
	rings_drain(&capture->rings);
	conclude_at(capture, reason, end_ns);
}

void capture_free(struct capture *capture)
{
	int64_t patience_ns = clock_ns(CLOCK_MONOTONIC) + NS_PER_S;
	bool is_slow = false;
	struct tap *tap;

	targets_for_each_tap(&capture->targets, tap)
		is_slow |= !uprobes_wait_until_detached(&tap->links, patience_ns);
	if (is_slow)
		say("waiting for the kernel to remove its classic uprobes, one by one");
	bookends_free(&capture->bookends);
	table_clear(&capture->announced, NULL);
	targets_free(&capture->targets);
	rings_free(&capture->rings);
	free(capture);
}
