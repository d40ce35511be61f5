#include "capture/taps.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <unistd.h>

/* A polling loop under a probe turns a few hundred thousand times a second. */
enum { MOST_FUTILE_IN_A_SECOND = 10000 };

static const struct library *library_of(const struct tap *tap)
{
	return tap->use.file->library;
}

struct tap_state *tap_state(const struct tap *tap)
{
	return &tap->probes->taps[tap->number];
}

static bool has_budget(const struct tap *tap)
{
	return tap->source.timeline->request.budget;
}

static bool place_probes(struct tap *tap)
{
	const struct probes *probes = tap->probes;
	struct uprobe_request request = { probes->program,	probes->multi, tap->use.fd,
					  tap->use.file->build, tap->pid,      tap->number };

	return uprobes_attach(&request, &tap->links);
}

static bool install(const struct probes *probes, uint32_t place, int ring)
{
	return ring < 0 || !bpf_map_update_elem(probes->rings, &place, &ring, BPF_ANY);
}

void tap_attach(void *argument)
{
	struct tap *tap = *(struct tap **)argument;
	const struct probes *probes = tap->probes;
	const struct library_file *file = tap->use.file;
	const char *layout = (const char *)file->build + file->library->layout_offset;

	*tap_state(tap) = tap->initial_state;
	if (!install(probes, tap->initial_state.ring, tap->ring_to_install) ||
	    !install(probes, ALARM_RING, tap->alarm_to_install) ||
	    bpf_map_update_elem(probes->layouts, &tap->number, layout, BPF_ANY) ||
	    (!tap->starts_in_gap && !place_probes(tap)))
		tap->failure = errno;
	/* Left open, it would keep a container's file system busy after the container had gone. */
	if (!has_budget(tap)) {
		close(tap->use.fd);
		tap->use.fd = -1;
	}
	tap->opening_waste_ns = tap->closing_waste_ns = tap->links.cpu_ns;
	tap->phase = TAP_ATTACHED;
}

static void open_window(struct tap *tap)
{
	pthread_mutex_lock(&tap->lock);
	tap->window.from_ns = clock_ns(CLOCK_MONOTONIC);
	tap->cut_off_ns = 0;
	tap->is_resting = false;
	tap_state(tap)->overspent = false;
	__atomic_store_n(&tap_state(tap)->live, 1, __ATOMIC_SEQ_CST);
	pthread_mutex_unlock(&tap->lock);
	tap->source.since_ns = tap->latest_ns = clock_ns(CLOCK_MONOTONIC);
}

void tap_start(struct tap *tap)
{
	const struct build *build = tap->use.file->build;

	tap->decoder = library_of(tap)->decoder_new(build, &tap->source);
	tap->window.detail = build_detail_name(build);
	/* What came before is no part of the trace. */
	tap->links.cpu_ns = 0;
	tap_state(tap)->hits[0] = tap_state(tap)->hits[1] = 0;
	open_window(tap);
	tap->reported.until_ns = tap->window.from_ns;
	tap->phase = TAP_LIVE;
	if (tap->starts_in_gap)
		tap_cut_off(tap);
}

void tap_announce(const struct tap *tap)
{
	const struct timeline *timeline = tap->source.timeline;
	int64_t gap_ns = MAX(tap->source.since_ns - tap->unprobed_from_ns, 0);
	struct trace_attach attach = {
		.process = tap->source.process,
		.time_ns = tap->window.from_ns - timeline->origin_ns,
		.library = { library_of(tap)->name, tap->use.file->build->version, tap->use.path },
		.detail = tap->window.detail,
		.note = tap->use.file->build->note,
		.gap_ns = tap->unprobed_from_ns == UNKNOWN ? UNKNOWN : gap_ns,
	};

	if (!library_of(tap)->companion_of)
		sink_deliver(&timeline->sink, (struct event){ EVENT_ATTACH, .attach = &attach });
}

static void deliver_window(const struct tap *tap, int64_t until_ns, const char *reason)
{
	const struct timeline *timeline = tap->source.timeline;
	struct trace_window window = tap->window;

	window.process = tap->source.process;
	window.lib = library_of(tap)->name;
	window.from_ns -= timeline->origin_ns;
	window.until_ns = until_ns - timeline->origin_ns;
	window.reason = reason;
	if (window.process && !library_of(tap)->companion_of)
		sink_deliver(&timeline->sink, (struct event){ EVENT_WINDOW, .window = &window });
}

/* After a gap nothing that was open can be trusted, so decoding starts as after an attach. */
static void restart(struct tap *tap, int64_t resumed_ns)
{
	library_of(tap)->cut(tap->decoder,
			     (struct cut){ .time_ns = tap->latest_ns, .partial = true });
	tap->source.since_ns = resumed_ns;
}

static void skip_gap(struct tap *tap, uint32_t lost, int64_t resumed_ns)
{
	if ((int32_t)(lost - tap->lost_seen) <= 0)
		return;
	restart(tap, resumed_ns);
	tap->lost_seen = lost;
}

/* Gives up the probe's whole detail, since the rest of it would be misleading. */
static void drop_runaway(struct tap *tap, const struct record_header *record)
{
	enum detail detail = COOKIE_DETAIL(record->cookie);

	say("a %s probe of --detail %s kept firing in process %d with no progress; that detail was "
	    "removed there, so as not to slow the job",
	    library_of(tap)->title, detail_names[detail], tap->pid);
	/* Without its proxy ops a task would never end, so only steps can be given up alone. */
	if (detail < DETAIL_STEP) {
		tap_stop(tap, REASON_RUNAWAY);
		return;
	}
	uprobes_detach(&tap->links, detail);
	deliver_window(tap, tap->latest_ns, REASON_RUNAWAY);
	tap->steps_dropped = true;
	tap->window.from_ns = tap->latest_ns;
	tap->window.detail = detail_names[detail - 1];
	if (library_of(tap)->drop_steps)
		library_of(tap)->drop_steps(tap->decoder);
	else
		restart(tap, tap->latest_ns);
}

void tap_decode(struct tap *tap, const struct record_header *record, size_t bytes)
{
	skip_gap(tap, record->lost, record->time_ns);
	tap->latest_ns = MAX(tap->latest_ns, (int64_t)record->time_ns);
	if ((tap->steps_dropped && COOKIE_DETAIL(record->cookie) == DETAIL_STEP) ||
	    library_of(tap)->decode(tap->decoder, record, bytes))
		return;
	/* A budget makes a polling loop safe to sample. */
	if (has_budget(tap))
		return;

	if (tap->latest_ns - tap->futile_since_ns > NS_PER_S) {
		tap->futile_since_ns = tap->latest_ns;
		tap->futile = 0;
	}
	if (++tap->futile == MOST_FUTILE_IN_A_SECOND && tap->phase == TAP_LIVE)
		drop_runaway(tap, record);
}

void tap_tick(struct tap *tap, int64_t now_ns)
{
	if (library_of(tap)->tick && tap_state(tap)->live)
		library_of(tap)->tick(tap->decoder, now_ns);
}

int64_t tap_spent_ns(const struct tap *tap)
{
	return tap_cost_ns(tap_state(tap)) + (has_budget(tap) ? tap->links.cpu_ns : 0);
}

/* Of the current window, in the interval that has yet to be reported. */
static int64_t unreported_live_ns(const struct tap *tap, int64_t until_ns)
{
	return MAX(MIN(tap->cut_off_ns ?: until_ns, until_ns) -
			   MAX(tap->window.from_ns, tap->reported.until_ns),
		   0);
}

static void report_cost(struct tap *tap, int64_t until_ns, bool is_last)
{
	const struct timeline *timeline = tap->source.timeline;
	const struct tap_state *state = tap_state(tap);
	struct trace_cost total = { .until_ns = until_ns,
				    .hits = state->hits[0] + state->hits[1],
				    .cost_ns = tap_spent_ns(tap) };
	struct trace_cost cost = {
		.process = tap->source.process,
		.lib = library_of(tap)->name,
		.from_ns = tap->reported.until_ns - timeline->origin_ns,
		.until_ns = MAX(until_ns, tap->reported.until_ns) - timeline->origin_ns,
		.live_ns = tap->reported.live_ns + unreported_live_ns(tap, until_ns),
		.hits = total.hits - tap->reported.hits,
		.cost_ns = total.cost_ns - tap->reported.cost_ns,
		.is_last = is_last,
	};

	/* A companion's time is its library's, and must not count twice. */
	if (library_of(tap)->companion_of) {
		cost.lib = library_of(tap)->companion_of->name;
		cost.from_ns = cost.until_ns;
		cost.live_ns = 0;
	}
	tap->reported = total;
	if (cost.process && state->trap_ns[0] && (cost.hits || cost.from_ns < cost.until_ns))
		sink_deliver(&timeline->sink, (struct event){ EVENT_COST, .cost = &cost });
}

void tap_report_cost(struct tap *tap, int64_t now_ns)
{
	if (now_ns - tap->reported.until_ns >= NS_PER_S)
		report_cost(tap, now_ns, false);
}

void tap_allow(struct tap *tap, int64_t more_ns)
{
	tap_state(tap)->limit_ns = tap_cost_ns(tap_state(tap)) + MAX(more_ns, 1);
}

void tap_cut_off(struct tap *tap)
{
	pthread_mutex_lock(&tap->lock);

	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (__atomic_exchange_n(&tap_state(tap)->live, 0, __ATOMIC_SEQ_CST)) {
		tap->spent_at_edge_ns = tap_spent_ns(tap);
		uprobes_detach(&tap->links, DETAIL_COLL);
		tap->cut_off_ns = now_ns;
	}
	pthread_mutex_unlock(&tap->lock);
}

/* An estimate that falls slowly, since one that is too low overspends. */
static void note_waste(struct tap *tap, int64_t *waste_ns)
{
	int64_t spent_ns = tap_spent_ns(tap), latest_ns = spent_ns - tap->spent_at_edge_ns;

	*waste_ns = MAX(latest_ns, (*waste_ns + latest_ns) / 2);
	tap->spent_at_edge_ns = spent_ns;
}

void tap_rest(struct tap *tap)
{
	int64_t until_ns = MAX(tap->cut_off_ns, tap->latest_ns);

	skip_gap(tap, tap_state(tap)->lost_total, until_ns);
	library_of(tap)->cut(
		tap->decoder,
		(struct cut){ .time_ns = until_ns, .partial = true, .ends_window = true });
	deliver_window(tap, until_ns, REASON_BUDGET);
	note_waste(tap, &tap->closing_waste_ns);
	tap_state(tap)->gaps++;
	tap->is_resting = true;
}

void tap_replace_probes(void *argument)
{
	struct tap *tap = *(struct tap **)argument;

	tap->failure = place_probes(tap) ? 0 : errno;
}

void tap_resume(struct tap *tap)
{
	tap->reported.live_ns += unreported_live_ns(tap, INT64_MAX);
	note_waste(tap, &tap->opening_waste_ns);
	open_window(tap);
}

void tap_mute(struct tap *tap)
{
	if (tap->phase == TAP_LIVE)
		__atomic_store_n(&tap_state(tap)->live, 0, __ATOMIC_SEQ_CST);
}

void tap_stop(struct tap *tap, const char *reason)
{
	if (tap->phase >= TAP_ENDING)
		return;
	pthread_mutex_lock(&tap->lock);
	tap_mute(tap);
	uprobes_detach(&tap->links, DETAIL_COLL);
	pthread_mutex_unlock(&tap->lock);
	tap->window.reason = reason;
	tap->window.until_ns = clock_ns(CLOCK_MONOTONIC);
	tap->phase = tap->phase == TAP_LIVE ? TAP_ENDING : TAP_ENDED;
}

void tap_end(struct tap *tap, int64_t time_ns)
{
	time_ns = MAX(time_ns, tap->latest_ns);
	if (tap->cut_off_ns && !tap->is_resting)
		tap_rest(tap);
	report_cost(tap, time_ns, true);
	/* Between windows, one of no length tells of the end. */
	if (tap->is_resting)
		tap->window.from_ns = time_ns;
	skip_gap(tap, tap_state(tap)->lost_total, time_ns);
	library_of(tap)->cut(tap->decoder, (struct cut){ .time_ns = time_ns, .unfinished = true });
	deliver_window(tap, time_ns, tap->window.reason);
	tap->phase = TAP_ENDED;
}

void tap_free(struct tap *tap)
{
	uprobes_wait_until_detached(&tap->links, INT64_MAX);
	if (tap->decoder)
		library_of(tap)->decoder_free(tap->decoder);
	free(tap->links.open.items);
	if (tap->use.fd >= 0)
		close(tap->use.fd);
	pthread_mutex_destroy(&tap->lock);
	free(tap->use.path);
	free(tap);
}
