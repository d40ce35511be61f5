#include "capture/bookends.h"

#include <string.h>

#include "util/parallel.h"

#define STEP_NS (20 * NS_PER_MS)
#define LAST_SEARCH_NS (50 * NS_PER_MS)
#define SILENT_NS (500 * NS_PER_MS)
#define SILENT_SEARCH_NS NS_PER_S /* where probes have stopped firing, memory is all there is */
#define LEAST_REVISIT_NS (250 * NS_PER_MS)
#define GAP_REVISIT_NS NS_PER_S
#define MOST_REVISIT_NS (5 * NS_PER_S)

enum { READ_AT_ONCE = 8 };

struct bookends bookends_new(void)
{
	return (struct bookends){ .processes = TABLE_OF(uint64_t) };
}

static void enlist(struct bookends *bookends, const struct targets *targets)
{
	const struct tap *tap;

	if (bookends->is_off)
		return;
	targets_for_each_tap(targets, tap) {
		const struct target *target = targets->owners[tap->number];
		uint64_t number = tap->source.process;

		if (!number || !target->relative)
			continue;

		struct bookend *bookend =
			table_obtain(&bookends->processes, &number, sizeof(*bookend));

		if (!bookend->watch.number) {
			bookend->watch =
				watch_new(tap->pid, target->relative->stat, target->commons.job);
			bookend->watch.number = number;
		}
		bookend->is_in_gap |= tap->is_resting;
		bookend->watch.may_sample |= tap_state(tap)->gaps;
		bookend->heard_ns = MAX(bookend->heard_ns, tap->latest_ns);
		watch_add(&bookend->watch,
			  &(struct library_use){ tap->use.file,
						 .code_base = tap->initial_state.code_base });
	}
}

/* Its window tells of a process that has ended, and whether by an exit or an exec. */
static void deliver(struct bookend *bookend, const struct timeline *timeline, int64_t time_ns)
{
	if (strcmp(bookend->watch.phase, PHASE_EXITED) == 0)
		return;
	watch_deliver(&bookend->watch, timeline, time_ns);
	vector_for_each(&bookend->watch.libraries, watched) {
		if (!*watched->warning || hash_text(watched->warning) == bookend->said)
			continue;
		bookend->said = hash_text(watched->warning);
		say("the last %s warning of process %d, which can be old: %s",
		    watched->library->name, bookend->watch.pid, watched->warning);
	}
}

/* After a gap, what matters is for how long a process has been still, not that it once moved. */
static void read_watch(void *argument)
{
	struct watch *watch = *(struct watch **)argument;

	if (watch->may_sample)
		watch_read_recent(watch, 0);
	else
		watch_read(argument);
}

static void take_first_readings(struct bookends *bookends, const struct targets *targets)
{
	struct bookend *bookend, *batch[READ_AT_ONCE];
	size_t count = 0;

	if (!bookends->processes.count)
		enlist(bookends, targets);
	table_for_each(&bookends->processes, bookend)
		if (!bookend->is_opened && count < READ_AT_ONCE) {
			bookend->watch.search_ns = STEP_NS;
			batch[count++] = bookend;
		}
	bookends->is_opened = !count;
	parallel_for_each(batch, count, sizeof(struct bookend *), read_watch);
	for (size_t i = 0; i < count; i++) {
		batch[i]->is_opened = !watch_is_searching(&batch[i]->watch);
		if (batch[i]->is_opened)
			deliver(batch[i], targets->timeline, batch[i]->watch.read_ns);
	}
}

static bool is_starting_up(const struct watch *watch)
{
	vector_for_each(&watch->libraries, watched)
		vector_for_each(&watched->items, item)
			if (item->state.subject == SUBJECT_COMM)
				return false;
	return strcmp(watch->phase, PHASE_EXITED) != 0;
}

static void release(void *value)
{
	struct bookend *bookend = value;

	watch_free(&bookend->watch);
	free(bookend);
}

static void forget_exited(struct bookends *bookends, const struct targets *targets)
{
	VECTOR(uint64_t) numbers = { 0 };
	const struct bookend *bookend;

	table_for_each(&bookends->processes, bookend)
		if (!family_find(&targets->family, bookend->watch.pid))
			vector_push(&numbers, bookend->watch.number);
	vector_for_each(&numbers, number)
		release(table_take(&bookends->processes, number));
	free(numbers.items);
}

/*
 * Not every start-up has probes, and nor has a process between a budget's windows. These readings
 * let the last one say how long it has waited.
 */
static void revisit_unprobed(struct bookends *bookends, const struct targets *targets)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	int64_t interval_ns =
		MIN(MAX((now_ns - targets->timeline->origin_ns) / 8, LEAST_REVISIT_NS),
		    MOST_REVISIT_NS);
	struct bookend *bookend, *batch[READ_AT_ONCE];
	size_t count = 0;

	if (now_ns - bookends->revisited_ns < interval_ns)
		return;
	forget_exited(bookends, targets);
	enlist(bookends, targets);
	table_for_each(&bookends->processes, bookend)
		if (count < READ_AT_ONCE && now_ns - bookend->watch.read_ns >= interval_ns &&
		    ((bookend->is_in_gap && now_ns - bookend->watch.read_ns >= GAP_REVISIT_NS) ||
		     is_starting_up(&bookend->watch))) {
			bookend->is_in_gap = false;
			bookend->watch.search_ns = STEP_NS;
			batch[count++] = bookend;
		}
	parallel_for_each(batch, count, sizeof(struct bookend *), read_watch);
	if (count < READ_AT_ONCE)
		bookends->revisited_ns = clock_ns(CLOCK_MONOTONIC);
}

void bookends_step(struct bookends *bookends, const struct targets *targets)
{
	(bookends->is_opened ? revisit_unprobed : take_first_readings)(bookends, targets);
}

void bookends_close(struct bookends *bookends, const struct targets *targets, int64_t time_ns)
{
	VECTOR(struct watch *) watches = { 0 };
	struct bookend *bookend;

	enlist(bookends, targets);
	table_for_each(&bookends->processes, bookend) {
		bookend->watch.search_ns =
			time_ns - bookend->heard_ns < SILENT_NS ? LAST_SEARCH_NS : SILENT_SEARCH_NS;
		vector_push(&watches, &bookend->watch);
	}
	parallel_for_each(watches.items, watches.count, sizeof(*watches.items), read_watch);
	table_for_each(&bookends->processes, bookend)
		deliver(bookend, targets->timeline, time_ns);
	free(watches.items);
}

void bookends_free(struct bookends *bookends)
{
	table_clear(&bookends->processes, release);
}
