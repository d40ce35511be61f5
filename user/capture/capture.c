#include "capture/capture.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "capture/discovery.h"
#include "capture/probes.h"
#include "capture/rings.h"
#include "capture/taps.h"
#include "capture/uprobes.h"
#include "util/parallel.h"
#include "util/text.h"

struct capture {
	enum detail detail;
	struct discovery discovery;
	struct probes *probes; /* by library */
	struct rings rings;
	VECTOR(struct tap) taps;
	struct timeline timeline;
	int epoll;
	size_t running_targets;
	bool backlog;
};

static void on_record(void *context, const struct record_header *record, size_t bytes)
{
	struct capture *capture = context;

	if (bytes >= sizeof(*record) && record->cookie >> COOKIE_SITE_BITS < capture->taps.count)
		tap_decode(&capture->taps.items[record->cookie >> COOKIE_SITE_BITS], record, bytes);
}

static struct probes *probes_for(struct capture *capture, const struct library *library,
				 struct error *error)
{
	size_t index = 0;

	while (libraries[index] != library)
		index++;

	struct probes *probes = &capture->probes[index];

	return probes->object || probes_load(probes, library, error) ? probes : NULL;
}

/* A ring is readable whenever it is not empty; only an edge is a wakeup. */
static bool watch(struct capture *capture, int fd, struct target *target)
{
	struct epoll_event event = { EPOLLIN | (target ? EPOLLONESHOT : EPOLLET), { target } };

	return fd >= 0 && !epoll_ctl(capture->epoll, EPOLL_CTL_ADD, fd, &event);
}

static bool add_target(struct capture *capture, struct target *target, struct error *error)
{
	size_t index = target - capture->discovery.targets.items, ring = index % MAX_RINGS;

	if (ring == index && !watch(capture, rings_add(&capture->rings), NULL))
		return fail(error, "cannot make a ring buffer: %s", strerror(errno));
	if (!watch(capture, target->pidfd, target))
		return fail(error, "cannot watch process %d: %s", target->pid, strerror(errno));
	capture->running_targets++;

	vector_for_each(&target->uses, use) {
		struct probes *probes = probes_for(capture, use->file->library, error);

		if (!probes)
			return false;
		if (capture->taps.count == MAX_TAPS)
			return fail(error, "more than %d processes to trace; name fewer with -p",
				    MAX_TAPS);
		vector_push(&capture->taps,
			    {
				    .number = capture->taps.count,
				    .pid = target->pid,
				    .file = use->file,
				    .probes = probes,
				    .ring = ring,
				    .ring_fd = capture->rings.fds[ring],
				    .link = -1,
				    .source = { &capture->timeline, use->file->library->name,
						.process = index + 1 },
			    });
	}
	return true;
}

static bool prepare(struct capture *capture, const pid_list *roots, struct error *error)
{
	if (!discovery_check_roots(roots, error) || !uprobes_check_kernel(error) ||
	    !discover(&capture->discovery, roots, capture->detail, error))
		return false;
	vector_for_each(&capture->discovery.targets, target)
		if (!add_target(capture, target, error))
			return false;
	return true;
}

struct capture *capture_new(const pid_list *roots, enum detail detail, struct error *error)
{
	struct capture *capture = NEW(struct capture);

	capture->detail = detail;
	capture->probes = must(calloc(library_count, sizeof(*capture->probes)));
	capture->rings = (struct rings){ .handle = on_record, .context = capture };
	capture->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (prepare(capture, roots, error))
		return capture;
	capture_free(capture);
	return NULL;
}

/* The kernel waits out a grace period for each tap, coming and going; side by side, only one. */
static void for_all_taps(struct capture *capture, void (*action)(void *tap))
{
	parallel_for_each(capture->taps.items, capture->taps.count, sizeof(struct tap), action);
}

bool capture_attach(struct capture *capture, struct error *error)
{
	for_all_taps(capture, tap_attach);
	/* A process that has exited meanwhile is noticed like any other exit. */
	vector_for_each(&capture->taps, tap)
		if (tap->failure && tap->failure != ESRCH)
			return fail(error, "cannot place the %s probes in process %d: %s",
				    tap->file->library->title, tap->pid, strerror(tap->failure));
	return true;
}

static void describe_target(const struct capture *capture, const struct target *target,
			    const char *host)
{
	VECTOR(struct trace_library) used = { 0 };

	vector_for_each(&target->uses, use)
		vector_push(&used,
			    { use->file->library->name, use->file->build->version, use->path });

	struct trace_process process = {
		.number = target - capture->discovery.targets.items + 1,
		.pid = target->pid,
		.world_rank = target->world_rank,
		.host = host,
		.command = target->command,
		.libraries = used.items,
		.library_count = used.count,
	};

	sink_deliver(&capture->timeline.sink, (struct event){ EVENT_PROCESS, .process = &process });
	free(used.items);
}

void capture_start(struct capture *capture, struct sink sink)
{
	struct trace_start start = { clock_ns(CLOCK_REALTIME), clock_ns(CLOCK_MONOTONIC),
				     capture->detail };
	struct utsname system;

	capture->timeline = (struct timeline){ .sink = sink, .origin_ns = start.monotonic_ns };
	vector_for_each(&capture->taps, tap)
		tap_start(tap);
	sink_deliver(&sink, (struct event){ EVENT_START, .start = &start });
	uname(&system);
	vector_for_each(&capture->discovery.targets, target)
		describe_target(capture, target, text_clean(system.nodename));
}

bool capture_poll(struct capture *capture, int timeout_ms)
{
	struct epoll_event events[64];
	int count = epoll_wait(capture->epoll, events, ARRAY_SIZE(events),
			       capture->backlog ? 0 : timeout_ms);
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	capture->backlog = !rings_drain(&capture->rings);
	for (int i = 0; i < count; i++) {
		const struct target *exited = events[i].data.ptr;

		if (!exited)
			continue;
		capture->running_targets--;
		vector_for_each(&capture->taps, tap)
			if (tap->pid == exited->pid)
				tap_end(tap, now_ns);
	}
	vector_for_each(&capture->taps, tap)
		tap_tick(tap, now_ns);
	return capture->running_targets;
}

uint64_t capture_lost(const struct capture *capture)
{
	uint64_t lost = 0;

	vector_for_each(&capture->taps, tap)
		lost += tap_state(tap)->lost_total;
	return lost;
}

void capture_stop(struct capture *capture, const char *reason)
{
	vector_for_each(&capture->taps, tap)
		tap_mute(tap);

	int64_t end_ns = clock_ns(CLOCK_MONOTONIC);
	struct trace_end end = { .reason = reason };

	/* This also waits for the hits that are under way. */
	for_all_taps(capture, tap_detach);
	rings_drain(&capture->rings);
	vector_for_each(&capture->taps, tap)
		end_ns = MAX(end_ns, tap->latest_ns);
	vector_for_each(&capture->taps, tap) {
		tap_end(tap, end_ns);
		for (size_t cause = 0; cause < LOSSES; cause++)
			end.lost_by_cause[cause] += tap_state(tap)->lost[cause];
	}
	end.lost = capture_lost(capture);
	end.time_ns = end_ns - capture->timeline.origin_ns;
	sink_deliver(&capture->timeline.sink, (struct event){ EVENT_END, .end = &end });
}

void capture_free(struct capture *capture)
{
	for_all_taps(capture, tap_detach);
	vector_for_each(&capture->taps, tap)
		tap_free(tap);
	free(capture->taps.items);
	rings_free(&capture->rings);
	for (size_t i = 0; i < library_count; i++)
		probes_unload(&capture->probes[i]);
	free(capture->probes);
	discovery_free(&capture->discovery);
	close(capture->epoll);
	free(capture);
}
