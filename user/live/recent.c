#include "live/recent.h"

#define RECENT_NS (10 * NS_PER_S)

enum { RECENT_SLICES = 10 };

struct past_key {
	uint64_t process;
	char lib[WORD_BYTES];
};

/* Of one library in one process. */
struct past {
	struct past_key key;
	struct slice slices[RECENT_SLICES]; /* the latest first */
	struct slice growing;
};

struct recent recent_new(const struct roster *roster)
{
	return (struct recent){ roster, TABLE_OF(struct past_key) };
}

static struct past_key key_of(uint32_t process, const char *lib)
{
	struct past_key key = { process, "" };

	strncpy(key.lib, lib, sizeof(key.lib) - 1);
	return key;
}

static struct past *past_of(struct recent *recent, uint32_t process, const char *lib)
{
	struct past_key key = key_of(process, lib);
	struct past *past = table_obtain(&recent->pasts, &key, sizeof(*past));

	past->key = key;
	return past;
}

static struct summary_row *row_of(struct slice *slice, const struct summary_kind *kind)
{
	vector_for_each(&slice->rows, row)
		if (row->kind.size_class == kind->size_class && row->kind.nranks == kind->nranks &&
		    strcmp(row->kind.words[SPAN_OP], kind->words[SPAN_OP]) == 0)
			return row;
	return vector_push(&slice->rows, { .kind = *kind });
}

static void add_task(struct slice *slice, const struct span *task)
{
	struct summary_kind kind = { .nranks = span_get(task, SPAN_NRANKS),
				     .size_class = summary_size_class(task) };

	strncpy(kind.words[SPAN_LIB], task->words[SPAN_LIB], WORD_BYTES - 1);
	strncpy(kind.words[SPAN_OP], task->words[SPAN_OP], WORD_BYTES - 1);

	struct summary_row *row = row_of(slice, &kind);

	row->calls++;
	row->at_most += task->at_most;
	if (!task->failed && !task->at_most)
		row->bytes += MAX(span_get(task, SPAN_BYTES), 0);
	if (span_is_timed(task))
		summary_row_time(row, task);
}

/* Under a budget, a slice grows until it has had a window. */
static void add_cost(struct past *past, const struct trace_cost *cost)
{
	struct slice *growing = &past->growing;

	growing->length_ns += cost->until_ns - cost->from_ns;
	growing->live_ns += cost->live_ns;
	growing->cost_ns += cost->cost_ns;
	if (!cost->live_ns || growing->length_ns < RECENT_NS / RECENT_SLICES / 2)
		return;
	slice_free(&past->slices[RECENT_SLICES - 1]);
	memmove(past->slices + 1, past->slices, (RECENT_SLICES - 1) * sizeof(*past->slices));
	past->slices[0] = *growing;
	*growing = (struct slice){ 0 };
}

void recent_add(void *context, struct event event)
{
	if (event.kind == EVENT_COST)
		add_cost(past_of(context, event.cost->process, event.cost->lib), event.cost);
	else if (event.kind == EVENT_SPAN && span_is_task(event.span))
		add_task(&past_of(context, event.span->process, event.span->words[SPAN_LIB])
				  ->growing,
			 event.span);
}

struct slice recent_sum(const struct recent *recent, uint32_t process, const char *lib)
{
	struct past_key key = key_of(process, lib);
	const struct past *past = table_get(&recent->pasts, &key);
	struct slice sum = { 0 };

	for (size_t i = 0; past && i < RECENT_SLICES && sum.length_ns < RECENT_NS; i++) {
		sum.length_ns += past->slices[i].length_ns;
		sum.live_ns += past->slices[i].live_ns;
		sum.cost_ns += past->slices[i].cost_ns;
		vector_for_each(&past->slices[i].rows, row)
			summary_row_merge(row_of(&sum, &row->kind), row);
	}
	return sum;
}

void slice_free(struct slice *slice)
{
	vector_for_each(&slice->rows, row)
		histogram_free(&row->durations);
	free(slice->rows.items);
}

static void release(void *value)
{
	struct past *past = value;

	for (size_t i = 0; i < RECENT_SLICES; i++)
		slice_free(&past->slices[i]);
	slice_free(&past->growing);
	free(past);
}

void recent_forget(struct recent *recent)
{
	VECTOR(struct past_key) ended = { 0 };
	const struct past *past;

	table_for_each(&recent->pasts, past)
		if (!resident_is_running(roster_find(recent->roster, past->key.process)))
			vector_push(&ended, past->key);
	vector_for_each(&ended, key)
		release(table_take(&recent->pasts, key));
	free(ended.items);
}

void recent_free(struct recent *recent)
{
	table_clear(&recent->pasts, release);
}
