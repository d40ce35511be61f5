/* The count and the times of every function and proxy phase. */
#include "formats/trace_schema.h"
#include "views/view.h"

/* clang-format off */
static const struct column columns[] = {
	{ "lib", "lib", OF_TEXT }, { "kind", "kind", OF_TEXT }, { "name", "name", OF_TEXT },
	{ "time_us", "total", OF_TIME }, { "count", "count", OF_COUNT }, { "mean_us", "mean", OF_TIME },
	{ "p50_us", "p50", OF_TIME }, { "p99_us", "p99", OF_TIME }, { "max_us", "max", OF_TIME },
	{ "untimed", "untimed", OF_COUNT },
};
/* clang-format on */

/* A non-blocking transfer, apart from the call that made it. */
enum { REQUEST = SPAN_CATEGORIES };

struct timer_key {
	char lib[WORD_BYTES], name[64];
	uint64_t kind;
	uint64_t comm; /* only if one was asked for */
};

struct timer {
	struct timer_key key;
	struct histogram durations;
	int64_t most_ns;
	uint64_t untimed;
};

struct timers {
	const struct selection *selection;
	struct table by_key;
};

static void *create(const struct selection *selection)
{
	struct timers *timers = NEW(struct timers);

	*timers = (struct timers){ selection, TABLE_OF(struct timer_key) };
	return timers;
}

static void count(struct timers *timers, const struct span *span, uint64_t kind, int64_t time_ns)
{
	struct timer_key key = { .kind = kind,
				 .comm = timers->selection->comm ? span_get(span, SPAN_COMM) : 0 };

	strncpy(key.lib, span->words[SPAN_LIB] ?: "", sizeof(key.lib) - 1);
	strncpy(key.name, span->name, sizeof(key.name) - 1);

	struct timer *timer = table_obtain(&timers->by_key, &key, sizeof(*timer));

	timer->key = key;
	timer->most_ns = MAX(timer->most_ns, time_ns);
	if (time_ns == UNKNOWN)
		timer->untimed++;
	else
		histogram_add(&timer->durations, time_ns);
}

static void add(void *state, struct event event)
{
	struct timers *timers = state;
	const struct span *span = event.span;

	if (event.kind != EVENT_SPAN || span->category == SPAN_INIT ||
	    !selection_has_span(timers->selection, span))
		return;

	int64_t time_ns = span->end_ns - span->start_ns;
	/* Without a timing, a call or a group that takes no time is only a launch. */
	bool is_launch = span->category <= SPAN_GROUP && !span->words[SPAN_TIMING] && !time_ns;
	bool is_part = span_has(span, SPAN_CALL) && span_says(span, SPAN_TIMING, TIMING_HOST);

	if (span_has(span, SPAN_POST_NS) && !is_part)
		count(timers, span, span->category, span->numbers[SPAN_POST_NS]);
	count(timers, span, is_part || span_has(span, SPAN_POST_NS) ? REQUEST : span->category,
	      span_is_timed(span) && !is_launch ? time_ns : UNKNOWN);
}

static int compare_names(const void *left, const void *right)
{
	const struct timer_key *a = left, *b = right;

	return strcmp(a->lib, b->lib) ?: COMPARE(a->kind, b->kind) ?: strcmp(a->name, b->name);
}

static void merge_timer(void *into, const void *from)
{
	struct timer *sum = into;
	const struct timer *more = from;

	histogram_merge(&sum->durations, &more->durations);
	free(more->durations.buckets.items);
	sum->most_ns = MAX(sum->most_ns, more->most_ns);
	sum->untimed += more->untimed;
}

static int compare_totals(const void *left, const void *right)
{
	const struct timer *a = left, *b = right;

	return strcmp(a->key.lib, b->key.lib) ?: COMPARE(b->durations.sum, a->durations.sum)
	       ?: compare_names(a, b);
}

static void add_row(struct sheet *sheet, const struct timer *timer)
{
	const struct histogram *durations = &timer->durations;
	bool timed = durations->count;

	sheet_text(sheet, timer->key.lib);
	sheet_text(sheet, timer->key.kind == REQUEST ? "request" : category_names[timer->key.kind]);
	sheet_text(sheet, timer->key.name);
	sheet_number(sheet, timed ? durations->sum : UNKNOWN);
	sheet_number(sheet, durations->count);
	sheet_number(sheet, timed ? durations->sum / durations->count : UNKNOWN);
	sheet_number(sheet, timed ? histogram_percentile(durations, 50) : UNKNOWN);
	sheet_number(sheet, timed ? histogram_percentile(durations, 99) : UNKNOWN);
	sheet_number(sheet, timed ? timer->most_ns : UNKNOWN);
	sheet_number(sheet, timer->untimed);
}

static void describe(void *state, struct summary *summary, sheet_list *sheets)
{
	struct sheet *sheet = sheet_new(sheets, "timers", "Timers", columns);
	struct timers *timers = state;
	VECTOR(struct timer) rows = { 0 };
	struct timer *timer;

	table_for_each(&timers->by_key, timer)
		if (summary_has_comm(summary, timer->key.comm)) {
			vector_push(&rows, *timer);
			timer->durations = (struct histogram){ 0 };
		}
	vector_merge(&rows, compare_names, merge_timer);
	vector_sort(&rows, compare_totals);
	vector_for_each(&rows, row) {
		add_row(sheet, row);
		histogram_free(&row->durations);
	}
	sheet_note(sheet, rows.count
				  ? "Figures are over all ranks. Kinds overlap in time, so do not "
				    "add them up. What was not seen from start to end is untimed."
				  : "No call was seen.");
	free(rows.items);
}

static void release_timer(void *value)
{
	histogram_free(&((struct timer *)value)->durations);
	free(value);
}

static void destroy(void *state)
{
	table_clear(&((struct timers *)state)->by_key, release_timer);
	free(state);
}

const struct view timers_view = { "timers", create, add, destroy, describe };
