#include "capture/watch.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

struct watch watch_new(pid_t pid, struct process_stat stat, uint64_t job)
{
	return (struct watch){ pid, stat, .commons = commons_new(job), .phase = PHASE_RUNNING };
}

void watch_add(struct watch *watch, const struct library_use *use)
{
	const struct library_file *file = use->file;
	struct watched_library *watched = NULL;

	if (!file->build || !file->library->read_state)
		return;
	vector_for_each(&watch->libraries, known)
		if (known->library == file->library)
			watched = known;
	watched = watched ?: vector_push(&watch->libraries, { .library = file->library });
	vector_for_each(&watched->files, known)
		if (known->code_base == use->code_base)
			return;
	vector_push(&watched->files, { file->build, use->code_base });
}

static bool differ(uint64_t before, uint64_t now)
{
	return before && now && before != now;
}

static bool agree(uint64_t before, uint64_t now)
{
	return now && before == now;
}

/* Returns whether it has moved. Otherwise it gets what was known of it, and maybe `stalled_ns`. */
static bool follow(struct reading_item *item, const struct reading_item *before, int64_t read_ns)
{
	bool has_rested = agree(before->rest, item->rest);
	bool is_still = has_rested || agree(before->counter, item->counter);

	if (!has_rested && !item->polls && !before->polls &&
	    (differ(before->mark, item->mark) || differ(before->counter, item->counter) ||
	     (!is_still && differ(before->hint, item->hint))))
		return true;
	item->has_moved = before->has_moved;
	if (is_still)
		item->state.stalled_ns = read_ns - before->since_ns;
	/* A counter that is missed once can still bridge the gap. */
	if (is_still || (before->counter && !item->counter && before->mark == item->mark)) {
		item->since_ns = before->since_ns;
		item->counter = item->counter ?: before->counter;
	}
	return false;
}

/* Whether an item's coming or going is progress, and not just a reading's blind spot. */
static bool absence_counts(const struct reading_item *item, const struct watched_library *before,
			   const struct reading *now, bool saw_every_thread)
{
	return before->complete && now->complete && !item->polls &&
	       (item->state.subject != SUBJECT_CALL ||
		(before->saw_every_thread && saw_every_thread));
}

static void compare(struct watched_library *watched, struct reading *reading, int64_t read_ns,
		    bool saw_every_thread)
{
	struct table earlier = TABLE_OF(uint64_t[2]);
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	const struct reading_item *before;
	bool has_lost_a_call = false; /* its thread is running, and may still be in it */

	vector_for_each(&watched->items, item)
		table_put(&earlier, (uint64_t[]){ item->state.subject, item->identity }, item);
	vector_for_each(&reading->items, item) {
		before = table_take(&earlier, (uint64_t[]){ item->state.subject, item->identity });
		item->since_ns = now_ns;
		if (before ? follow(item, before, read_ns)
			   : watched->since_ns &&
				     absence_counts(item, watched, reading, saw_every_thread))
			watched->moved = item->has_moved = true;
		watched->has_polled |=
			item->polls && item->state.stalled_ns == UNKNOWN && !item->rest;
	}
	table_for_each(&earlier, before) {
		watched->moved |= absence_counts(before, watched, reading, saw_every_thread);
		has_lost_a_call |= before->state.subject == SUBJECT_CALL && !saw_every_thread;
	}
	reading->complete &= !has_lost_a_call;
	table_clear(&earlier, NULL);
	if (!watched->since_ns && !reading->is_searching)
		watched->since_ns = now_ns;
}

static void keep_comm(void *context, struct event event)
{
	struct watched_library *watched = context;

	if (event.kind == EVENT_COMM)
		vector_push(&watched->comms, *event.comm);
}

static bool has_sighting(const struct stacks *stacks)
{
	for (size_t i = 0; i < stacks->count; i++)
		if (stacks->threads[i].sighting_count)
			return true;
	return false;
}

static uint64_t rest_of(const struct stacks *stacks)
{
	uint64_t rest = 0;

	for (size_t i = 0; i < stacks->count; i++) {
		if (!stacks->threads[i].copy.rest)
			return 0;
		rest = hash_more(rest, stacks->threads[i].copy.rest) | 1;
	}
	return rest;
}

static bool has_call(const struct reading *reading)
{
	vector_for_each(&reading->items, item)
		if (item->state.subject == SUBJECT_CALL)
			return true;
	return false;
}

static void read_library(struct watch *watch, struct watched_library *watched,
			 struct shared_stacks *shared, size_t first_set)
{
	struct timeline timeline = { .sink = { keep_comm, watched } };
	struct reading reading = {
		.process = shared->request.process,
		.memory = memory_of(watch->pid),
		.files = watched->files.items,
		.file_count = watched->files.count,
		.first_set = first_set,
		.shared = shared,
		.source = { &timeline, watched->library->name, .commons = &watch->commons },
		.search_ns = watch->search_ns,
		.complete = !watch->is_denied,
	};

	watched->comms.count = 0;
	if (!watch->is_denied)
		watched->library->read_state(&reading);
	reading.complete &= reading.items.count < READING_MOST_ITEMS;

	bool saw_every_thread = stacks_copied_all(&shared->stacks);

	watched->ran_unseen |= watched->since_ns && reading.lacks_counts && !has_call(&reading) &&
			       !agree(watched->rest, rest_of(&shared->stacks));
	watched->rest = rest_of(&shared->stacks);
	compare(watched, &reading, watch->read_ns, saw_every_thread);
	free(watched->items.items);
	memcpy(&watched->items, &reading.items, sizeof(watched->items));
	memcpy(watched->warning, reading.warning, sizeof(watched->warning));
	watched->complete = reading.complete;
	watched->is_searching = reading.is_searching;
	watched->saw_every_thread = saw_every_thread;
}

static bool may_read(const struct watch *watch)
{
	struct memory memory = memory_of(watch->pid);
	char byte;

	errno = 0;
	return memory_read(&memory, watch->stat.stack_start ?: 1, &byte, 1) || errno != EPERM;
}

static bool was_in_a_call(const struct watch *watch)
{
	vector_for_each(&watch->libraries, watched)
		vector_for_each(&watched->items, item)
			if (item->state.subject == SUBJECT_CALL)
				return true;
	return false;
}

/* A call that polls wakes now and then, and only a sleeping thread is copied without a pause. */
static void copy_stacks_at_rest(struct shared_stacks *shared)
{
	enum { RETRIES = 4, RETRY_US = 3000 };

	for (int i = 0; i < RETRIES && !stacks_copied_all(shared_stacks_get(shared, false)); i++) {
		usleep(RETRY_US);
		shared->is_read = false;
	}
}

static void read_libraries(struct watch *watch, const struct process *process)
{
	VECTOR(struct landmark_set) sets = { 0 };
	size_t first_set = 0;

	vector_for_each(&watch->libraries, watched)
		vector_for_each(&watched->files, file)
			vector_push(&sets, { &file->build->landmarks, file->code_base });

	struct shared_stacks shared = { .request = { process, sets.items, sets.count,
						     watch->may_pause, watch->may_sample } };

	watch->is_denied = !may_read(watch);
	/* A data loader's worker has its parent's communicators, as they were at the fork. */
	if (watch->is_fork)
		watch->is_dormant = !has_sighting(shared_stacks_get(&shared, false));
	watch->is_fork = watch->is_dormant;
	if (!watch->may_pause && !watch->is_denied && was_in_a_call(watch))
		copy_stacks_at_rest(&shared);
	vector_for_each(&watch->libraries, watched) {
		if (!watch->is_dormant)
			read_library(watch, watched, &shared, first_set);
		first_set += watched->files.count;
	}
	stacks_free(&shared.stacks);
	free(sets.items);
}

static bool is_the_same(const struct watch *watch, struct process_stat stat)
{
	return !stat.exited && stat.start_ticks == watch->stat.start_ticks &&
	       (!stat.stack_start || stat.stack_start == watch->stat.stack_start);
}

/* What was read as it went may be torn, or another process's. */
static void note_exit(struct watch *watch)
{
	watch->phase = PHASE_EXITED;
	vector_for_each(&watch->libraries, watched) {
		watched->items.count = watched->comms.count = 0;
		watched->complete = watched->is_searching = false;
		*watched->warning = '\0';
	}
}

void watch_read(void *argument)
{
	struct watch *watch = *(struct watch **)argument;
	struct process_stat stat = { .exited = true };
	struct process process;

	watch->read_ns = clock_ns(CLOCK_MONOTONIC);
	watch->first_ns = watch->first_ns ?: watch->read_ns;
	if (process_open(&process, watch->pid)) {
		if (is_the_same(watch, process_stat(&process)))
			read_libraries(watch, &process);
		stat = process_stat(&process);
		process_close(&process);
	}
	watch->phase = stat.stopped ? PHASE_STOPPED : PHASE_RUNNING;
	if (!is_the_same(watch, stat))
		note_exit(watch);
}

static void recall(bool *happened, int64_t *last_ns, int64_t now_ns, int64_t horizon_ns)
{
	*last_ns = *happened ? now_ns : *last_ns;
	*happened = *last_ns > MAX(horizon_ns, 0);
}

void watch_read_recent(struct watch *watch, int64_t memory_ns)
{
	vector_for_each(&watch->libraries, watched)
		watched->moved = watched->has_polled = watched->ran_unseen = false;
	watch_read(&watch);

	int64_t now_ns = clock_ns(CLOCK_MONOTONIC), horizon_ns = watch->read_ns - memory_ns;

	vector_for_each(&watch->libraries, watched) {
		if (watched->since_ns &&
		    (watched->moved || watched->has_polled || watched->ran_unseen))
			watched->since_ns = now_ns;
		recall(&watched->moved, &watched->moved_ns, now_ns, horizon_ns);
		recall(&watched->has_polled, &watched->polled_ns, now_ns, horizon_ns);
		recall(&watched->ran_unseen, &watched->ran_unseen_ns, now_ns, horizon_ns);
	}
}

int64_t watch_quiet_since_ns(const struct watch *watch)
{
	int64_t since_ns = watch->first_ns;

	vector_for_each(&watch->libraries, watched)
		if (!watched->moved)
			since_ns = MAX(since_ns, watched->moved_ns);
	return since_ns;
}

bool watch_is_searching(const struct watch *watch)
{
	vector_for_each(&watch->libraries, watched)
		if (watched->is_searching)
			return true;
	return false;
}

/* A communicator on one host can be amid a collective and show nothing, so it is never idle. */
static bool is_awaited(const struct watched_library *watched, const struct reading_item *item)
{
	if (item->state.subject == SUBJECT_COMM)
		return item->state.one_host && !watched->moved;
	return !item->has_moved && !(item->polls && watched->moved);
}

bool watch_is_waiting(const struct watch *watch)
{
	vector_for_each(&watch->libraries, watched) {
		if ((watched->has_polled || watched->ran_unseen) && !watched->moved &&
		    watched->complete)
			return true;
		vector_for_each(&watched->items, item)
			if (is_awaited(watched, item))
				return true;
	}
	return false;
}

static struct trace_state summary_of(const struct watch *watch,
				     const struct watched_library *watched)
{
	struct trace_state state = state_new(SUBJECT_PROCESS);
	bool is_whole = watched->complete && (watched->moved || !watched->ran_unseen);
	bool can_tell = is_whole && !watched->has_polled;

	state_set_word(state.phase, watch->phase);
	state.complete = is_whole;
	state.moved = watched->moved;
	vector_for_each(&watched->items, item)
		can_tell &=
			item->state.subject == SUBJECT_COMM || item->state.stalled_ns != UNKNOWN;
	if (can_tell && !watched->moved && watch->read_ns > watched->since_ns)
		state.stalled_ns = watch->read_ns - watched->since_ns;
	return state;
}

static void deliver_state(const struct source *source, struct trace_state state, int64_t time_ns)
{
	state.process = source->process;
	state.lib = source->lib;
	state.time_ns = time_ns - source->timeline->origin_ns;
	sink_deliver(&source->timeline->sink, (struct event){ EVENT_STATE, .state = &state });
}

void watch_deliver(const struct watch *watch, const struct timeline *timeline, int64_t time_ns)
{
	struct timeline copy = *timeline;

	vector_for_each(&watch->libraries, watched) {
		struct source source = { &copy, watched->library->name, .process = watch->number };
		struct trace_log log = { watch->number,
					 time_ns - timeline->origin_ns,
					 source.lib,
					 "warn",
					 "",
					 "",
					 watched->warning,
					 true };

		vector_for_each(&watched->comms, known) {
			struct trace_comm comm = *known;

			comm.time_ns = time_ns;
			source_deliver_comm(&source, comm);
		}
		if (*log.text)
			sink_deliver(&timeline->sink, (struct event){ EVENT_LOG, .log = &log });
		vector_for_each(&watched->items, item)
			deliver_state(&source, item->state, time_ns);
		deliver_state(&source, summary_of(watch, watched), time_ns);
	}
}

static void deliver_span(struct source *source, const struct reading_item *item, int64_t time_ns)
{
	const struct trace_state *op = &item->state;
	bool sends = strcmp(op->direction, "send") == 0;
	struct span span =
		source_open(source, SPAN_PROXY, sends ? "Send" : "Recv",
			    &(struct record_header){ .time_ns = MIN(item->since_ns, time_ns) });

	span.place.sends = sends;
	span.place.p2p = strcmp(op->op, op->direction) == 0;
	span_set(&span, SPAN_CHANNEL, op->channel);
	span_set(&span, SPAN_STEPS, op->steps);
	if (op->peer != UNKNOWN)
		span_set(&span, SPAN_PEER, op->peer);
	source_deliver_cut(source, &span,
			   (struct cut){ time_ns, .unfinished = true, .partial = true });
}

void watch_deliver_spans(const struct watch *watch, struct timeline *timeline, int64_t time_ns)
{
	vector_for_each(&watch->libraries, watched) {
		struct source source = { timeline, watched->library->name,
					 .process = watch->number };

		vector_for_each(&watched->items, item)
			if (item->state.subject == SUBJECT_OP)
				deliver_span(&source, item, time_ns);
	}
}

void watch_free(struct watch *watch)
{
	vector_for_each(&watch->libraries, watched) {
		free(watched->files.items);
		free(watched->items.items);
		free(watched->comms.items);
	}
	free(watch->libraries.items);
	commons_free(&watch->commons);
}
