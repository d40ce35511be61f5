#include "capture/rounds.h"

#include "capture/watch.h"
#include "util/cpu_time.h"
#include "util/host.h"
#include "util/parallel.h"

#define SEARCH_NS (100 * NS_PER_MS)
#define LEAST_PAUSE_NS (500 * NS_PER_MS)
#define LONGEST_PAUSE_NS (300 * NS_PER_S)

/* Of a core. */
#define IDLE_SHARE 0.001
#define SEARCH_SHARE 0.1

struct stop {
	struct watch watch;
	struct trace_process description;
	bool was_read;
};

struct rounds {
	struct targets *targets;
	int64_t stuck_after_ns;
	double busy_share;

	/* While `is_running`, all below is the thread's. */
	bool is_running, has_finished;
	pthread_t thread;
	struct table stops; /* by pid */
	int64_t began_ns, ended_ns, cost_ns;
};

struct rounds *rounds_new(struct targets *targets, int64_t stuck_after_ns, double busy_share)
{
	struct rounds *rounds = NEW(struct rounds);

	*rounds =
		(struct rounds){ targets, stuck_after_ns, busy_share, .stops = TABLE_OF(uint64_t) };
	return rounds;
}

bool rounds_follow(const struct rounds *rounds, const struct trace_process *process)
{
	const struct relative *relative = family_find(&rounds->targets->family, process->pid);
	const struct target *target = relative ? relative->data : NULL;

	return target && target->description.number == process->number;
}

static void release(void *value)
{
	struct stop *stop = value;

	watch_free(&stop->watch);
	free((char *)stop->description.command);
	free((char *)stop->description.pod);
	free(stop);
}

static bool is_current(const struct stop *stop, const struct target *target)
{
	return stop->description.number == target->description.number &&
	       stop->watch.stat.start_ticks == target->relative->stat.start_ticks;
}

static struct stop *new_stop(const struct target *target)
{
	struct stop *stop = NEW(struct stop);

	stop->description = target->description;
	stop->description.command = must(strdup(target->description.command));
	stop->description.pod = must(strdup(target->description.pod));
	stop->watch =
		watch_new(target->description.pid, target->relative->stat, target->commons.job);
	stop->watch.number = target->description.number;
	stop->watch.is_fork = !stop->watch.number;
	stop->watch.search_ns = SEARCH_NS;
	return stop;
}

/* A fork is announced by its first record, but one that hung before the attach makes none. */
static void announce_fork(struct targets *targets, struct stop *stop, const struct tap *tap)
{
	if (!stop->was_read || stop->watch.is_dormant || tap->source.process ||
	    tap->phase != TAP_LIVE || strcmp(stop->watch.phase, PHASE_EXITED) == 0)
		return;
	targets_announce(targets, tap);
	stop->watch.number = stop->description.number = tap->source.process;
}

static void enlist(struct rounds *rounds)
{
	struct table earlier = rounds->stops;
	const struct tap *tap;

	rounds->stops = TABLE_OF(uint64_t);
	targets_for_each_tap(rounds->targets, tap) {
		const struct target *target = rounds->targets->owners[tap->number];
		uint64_t pid = tap->pid;

		if (!target->relative)
			continue;

		struct stop *stop = table_get(&rounds->stops, &pid) ?: table_take(&earlier, &pid);

		if (stop && !is_current(stop, target)) {
			release(stop);
			stop = NULL;
		}
		stop = stop ?: new_stop(target);
		table_put(&rounds->stops, &pid, stop);
		announce_fork(rounds->targets, stop, tap);
		watch_add(&stop->watch,
			  &(struct library_use){ tap->use.file,
						 .code_base = tap->initial_state.code_base });
	}
	table_clear(&earlier, release);
}

/* Stacks are read in children. */
static int64_t spent_ns(void)
{
	return clock_ns(CLOCK_THREAD_CPUTIME_ID) + children_cpu_ns();
}

static void *read_all(void *context)
{
	struct rounds *rounds = context;
	int64_t before_ns = spent_ns();
	struct stop *stop;

	table_for_each(&rounds->stops, stop) {
		if (stop->watch.is_dormant)
			continue;
		watch_read_recent(&stop->watch, rounds->stuck_after_ns);
		stop->was_read = true;
		/* What it missed may be a rank that spins within a call. */
		vector_for_each(&stop->watch.libraries, watched)
			stop->watch.may_sample |= !watched->complete && !watched->saw_every_thread;
	}
	rounds->cost_ns = spent_ns() - before_ns;
	rounds->ended_ns = clock_ns(CLOCK_MONOTONIC);
	__atomic_store_n(&rounds->has_finished, true, __ATOMIC_RELEASE);
	return NULL;
}

/* Only a reading well after the first can show that a rank has stayed behind. */
static bool is_idle(const struct rounds *rounds, const struct watch *watch)
{
	vector_for_each(&watch->libraries, watched) {
		if (watched->moved || watch->read_ns - watch->first_ns < rounds->stuck_after_ns)
			return false;
		vector_for_each(&watched->items, item)
			if (item->state.subject != SUBJECT_COMM)
				return false;
	}
	return true;
}

static double allowed_share(const struct rounds *rounds)
{
	bool is_busy = false;
	const struct stop *stop;
	const struct tap *tap;

	targets_for_each_tap(rounds->targets, tap)
		is_busy |= tap->latest_ns > rounds->began_ns;
	table_for_each(&rounds->stops, stop) {
		if (watch_is_searching(&stop->watch))
			return SEARCH_SHARE;
		if (!stop->watch.is_dormant)
			is_busy |= !is_idle(rounds, &stop->watch) ||
				   !rounds_follow(rounds, &stop->description);
	}
	return is_busy ? rounds->busy_share : IDLE_SHARE;
}

static bool is_due(const struct rounds *rounds)
{
	int64_t rested_ns = clock_ns(CLOCK_MONOTONIC) - rounds->ended_ns;

	return rested_ns >= LONGEST_PAUSE_NS ||
	       (rested_ns >= LEAST_PAUSE_NS &&
		rested_ns * allowed_share(rounds) >= rounds->cost_ns);
}

bool rounds_step(struct rounds *rounds)
{
	if (rounds->is_running) {
		if (!__atomic_load_n(&rounds->has_finished, __ATOMIC_ACQUIRE))
			return false;
		pthread_join(rounds->thread, NULL);
		rounds->is_running = rounds->has_finished = false;
		enlist(rounds);
		return true;
	}
	if (!is_due(rounds))
		return false;
	enlist(rounds);
	rounds->began_ns = clock_ns(CLOCK_MONOTONIC);
	rounds->is_running = parallel_start(&rounds->thread, read_all, rounds);
	return false;
}

static void deliver_stop(const struct stop *stop, const struct timeline *timeline, int64_t time_ns)
{
	struct trace_process process = stop->description;
	struct trace_attach attach = { process.number,
				       watch_quiet_since_ns(&stop->watch) - timeline->origin_ns,
				       .detail = DETAIL_STATE, .note = "", .gap_ns = UNKNOWN };
	struct host_name host = host_name();

	process.host = host.text;
	sink_deliver(&timeline->sink, (struct event){ EVENT_PROCESS, .process = &process });
	vector_for_each(&stop->watch.libraries, watched) {
		attach.library = (struct trace_library){ watched->library->name, "", "" };
		sink_deliver(&timeline->sink, (struct event){ EVENT_ATTACH, .attach = &attach });
	}
	watch_deliver(&stop->watch, timeline, time_ns);
}

void rounds_deliver(const struct rounds *rounds, struct sink sink)
{
	struct timeline timeline = { sink, .origin_ns = rounds->targets->timeline->origin_ns };
	struct trace_start start = { .monotonic_ns = timeline.origin_ns,
				     .stuck_after_ns = rounds->stuck_after_ns };
	struct trace_end end = { .time_ns = rounds->ended_ns - timeline.origin_ns,
				 .reason = REASON_SNAPSHOT };
	const struct stop *stop;

	sink_deliver(&sink, (struct event){ EVENT_START, .start = &start });
	table_for_each(&rounds->stops, stop)
		if (stop->was_read && stop->watch.number &&
		    strcmp(stop->watch.phase, PHASE_EXITED) != 0)
			deliver_stop(stop, &timeline, rounds->ended_ns);
	sink_deliver(&sink, (struct event){ EVENT_END, .end = &end });
}

void rounds_free(struct rounds *rounds)
{
	if (rounds->is_running)
		pthread_join(rounds->thread, NULL);
	table_clear(&rounds->stops, release);
	free(rounds);
}
