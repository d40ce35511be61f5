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

void tap_attach(void *argument)
{
	struct tap *tap = *(struct tap **)argument;
	const struct probes *probes = tap->probes;
	const struct library_file *file = tap->use.file;
	const char *layout = (const char *)file->build + file->library->layout_offset;
	struct uprobe_request request = { probes->program, probes->multi, tap->use.fd,
					  file->build,	   tap->pid,	  tap->number };

	*tap_state(tap) = tap->initial_state;
	if ((tap->ring_to_install >= 0 &&
	     bpf_map_update_elem(probes->rings, &tap->initial_state.ring, &tap->ring_to_install,
				 BPF_ANY)) ||
	    bpf_map_update_elem(probes->layouts, &tap->number, layout, BPF_ANY) ||
	    !uprobes_attach(&request, &tap->links))
		tap->failure = errno;
	/* Left open, it would keep a container's file system busy after the container had gone. */
	close(tap->use.fd);
	tap->use.fd = -1;
	tap->phase = TAP_ATTACHED;
}

void tap_start(struct tap *tap)
{
	const struct build *build = tap->use.file->build;

	tap->decoder = library_of(tap)->decoder_new(build, &tap->source);
	tap->window = (struct trace_window){
		.from_ns = clock_ns(CLOCK_MONOTONIC),
		.detail = build_detail_name(build),
	};
	__atomic_store_n(&tap_state(tap)->live, 1, __ATOMIC_SEQ_CST);
	tap->source.since_ns = tap->latest_ns = clock_ns(CLOCK_MONOTONIC);
	tap->phase = TAP_LIVE;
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

	if (tap->latest_ns - tap->futile_since_ns > NS_PER_S) {
		tap->futile_since_ns = tap->latest_ns;
		tap->futile = 0;
	}
	if (++tap->futile == MOST_FUTILE_IN_A_SECOND && tap->phase == TAP_LIVE)
		drop_runaway(tap, record);
}

void tap_tick(struct tap *tap, int64_t now_ns)
{
	if (library_of(tap)->tick)
		library_of(tap)->tick(tap->decoder, now_ns);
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
	tap_mute(tap);
	uprobes_detach(&tap->links, DETAIL_COLL);
	tap->window.reason = reason;
	tap->window.until_ns = clock_ns(CLOCK_MONOTONIC);
	tap->phase = tap->phase == TAP_LIVE ? TAP_ENDING : TAP_ENDED;
}

void tap_end(struct tap *tap, int64_t time_ns)
{
	time_ns = MAX(time_ns, tap->latest_ns);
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
	free(tap->use.path);
	free(tap);
}
