/*
 * A communicator's members are known only at the end, so tasks are first counted by
 * communicator, and rows that differ in nothing but that are then merged.
 */
#include "analysis/summary.h"

#include <stdio.h>
#include <string.h>

enum { MOST_NOTES = 32 };

struct tally_key {
	const char *words[SPAN_WORDS]; /* the lexicon's */
	int64_t nranks, size_class, channels;
	uint64_t comm;
};

struct tally {
	uint64_t comm;
	uint64_t launch_only;
	struct summary_row row;
	struct variation undated; /* of tasks that came before their trace's start */
};

struct summary summary_new(struct selection selection)
{
	return (struct summary){
		.detail = DETAILS,
		.selection = selection,
		.warmup = warmup_new(selection.skip),
		.extent = run_extent_new(),
		.members = members_new(),
		.alignment = alignment_new(),
		.shares = shares_new(),
		.costs = costs_new(),
		.callers = callers_new(),
		.lexicon = lexicon_new(),
		.by_comm = TABLE_OF(struct tally_key),
		.graph_users = TABLE_OF(uint64_t),
		.gpu_timers = TABLE_OF(uint64_t),
	};
}

static void mark(struct table *processes, uint32_t process, bool belongs)
{
	if (belongs)
		*(uint64_t *)table_obtain(processes, &(uint64_t){ process }, sizeof(uint64_t)) =
			process;
}

static int64_t number_or_unknown(const struct span *span, enum span_number number)
{
	return span_has(span, number) ? span->numbers[number] : UNKNOWN;
}

int64_t summary_size_class(const struct span *task)
{
	int64_t bytes = number_or_unknown(task, SPAN_BYTES);

	return bytes > 0 ? 63 - __builtin_clzll(bytes) : bytes ? UNKNOWN : SIZE_CLASS_EMPTY;
}

static struct tally *tally_of(struct summary *summary, const struct span *task)
{
	struct tally_key key;

	for (size_t i = 0; i < SPAN_WORDS; i++)
		key.words[i] = lexicon_keep(&summary->lexicon, task->words[i]);
	key.nranks = number_or_unknown(task, SPAN_NRANKS);
	key.size_class = summary_size_class(task);
	key.channels = number_or_unknown(task, SPAN_CHANNELS);
	key.comm = number_or_unknown(task, SPAN_COMM);

	struct tally *tally = table_obtain(&summary->by_comm, &key, sizeof(*tally));
	struct summary_kind *kind = &tally->row.kind;

	if (tally->row.calls)
		return tally;
	*kind = (struct summary_kind){ .nranks = key.nranks, key.size_class, key.channels };
	for (size_t i = 0; i < SPAN_WORDS; i++)
		if (key.words[i])
			memcpy(kind->words[i], key.words[i], WORD_BYTES);
	tally->comm = key.comm;
	return tally;
}

/* For these, a task's count is one rank's share of the whole. */
static bool counts_a_share(const char op[WORD_BYTES])
{
	static const char ops[][WORD_BYTES] = { "allgather", "reducescatter", "alltoall", "gather",
						"scatter" };

	for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
		if (memcmp(op, ops[i], 4) == 0 && strcmp(op, ops[i]) == 0)
			return true;
	return false;
}

static bool is_lower_bound(const struct summary_row *row)
{
	return row->doubtful_ns > row->moving_ns / 10;
}

void summary_row_time(struct summary_row *row, const struct span *task)
{
	int64_t bytes = MAX(number_or_unknown(task, SPAN_BYTES), 0);
	int64_t duration_ns = task->end_ns - task->start_ns;
	int64_t wait_ns = number_or_unknown(task, SPAN_WAIT_NS);

	histogram_add(&row->durations, duration_ns);
	row->moved_bytes +=
		(long double)bytes *
		(counts_a_share(row->kind.words[SPAN_OP]) && !task->summed ? row->kind.nranks : 1);
	row->moving_ns += duration_ns - MIN(MAX(wait_ns, 0), duration_ns);
	row->doubtful_ns +=
		wait_ns == UNKNOWN ? duration_ns : MAX(span_get(task, SPAN_WAIT_ERROR_NS), 0);
	row->lower_bound = is_lower_bound(row);
}

static void add_task(struct summary *summary, const struct span *task)
{
	struct tally *tally = tally_of(summary, task);
	struct summary_row *row = &tally->row;
	int64_t bytes = MAX(number_or_unknown(task, SPAN_BYTES), 0);
	bool ended = !task->unfinished && !task->partial && !task->failed;
	bool launch_only = span_says(task, SPAN_TIMING, TIMING_LAUNCH);
	bool is_dated = summary->starts && task->clock == summary->started_clock;

	summary->replays += task->replay;
	mark(&summary->gpu_timers, task->process, span_says(task, SPAN_TIMING, TIMING_GPU));
	row->calls++;
	row->bytes += task->failed ? 0 : bytes;
	row->unfinished += task->unfinished;
	row->partial += task->partial;
	row->failed += task->failed;
	row->at_most += task->at_most;
	tally->launch_only += ended && launch_only;
	summary->has_undated |= !is_dated;
	variation_add(is_dated ? &row->variation : &tally->undated, task,
		      task->start_ns + (is_dated ? summary->extent.offset_ns : 0),
		      ended && !launch_only);
	if (ended && !launch_only)
		summary_row_time(row, task);
}

static void add_span(struct summary *summary, const struct span *span)
{
	const struct span *task = span_is_task(span) ? warmup_pass(&summary->warmup, span) : NULL;

	if (task && selection_has_span(&summary->selection, task))
		add_task(summary, task);
	if (!selection_has_span(&summary->selection, span))
		return;
	summary->calls += span->category == SPAN_API;
	summary->captured += span->captured;
	mark(&summary->graph_users, span->process, span->captured || span->replay);
	summary->stray_ops += span->category == SPAN_PROXY && !span_has(span, SPAN_PARENT);
	callers_add_span(&summary->callers, &summary->selection, span);
}

static void date_tasks(struct summary *summary)
{
	struct tally *tally;

	if (!summary->has_undated)
		return;
	table_for_each(&summary->by_comm, tally) {
		variation_merge(&tally->row.variation, &tally->undated, summary->extent.offset_ns);
		variation_free(&tally->undated);
		tally->undated = (struct variation){ 0 };
	}
	summary->has_undated = false;
}

static void add_end(struct summary *summary, const struct trace_end *end)
{
	summary->ends++;
	summary->duration_ns =
		MAX(summary->duration_ns, end->time_ns - MAX(end->from_ns, end->began_ns));
	summary->truncated |= strcmp(end->reason, REASON_MAX_SIZE) == 0;
	summary->lost += end->lost;
	for (size_t cause = 0; cause < LOSSES; cause++)
		summary->lost_by_cause[cause] += end->lost_by_cause[cause];
}

static struct summary_note *note_of(const struct summary *summary, const char *lib)
{
	vector_for_each(&summary->notes, note)
		if (strcmp(note->lib, lib) == 0)
			return note;
	return NULL;
}

static void add_note(struct summary *summary, const struct trace_attach *attach)
{
	struct summary_note note = { .untimed = 0 };

	snprintf(note.lib, sizeof(note.lib), "%s", attach->library.name);
	fail(&note.text, "%s", attach->note);
	if (*attach->note && summary->notes.count < MOST_NOTES && !note_of(summary, note.lib))
		vector_push(&summary->notes, note);
}

void summary_add(void *context, struct event event)
{
	struct summary *summary = context;

	shares_add(&summary->shares, &summary->selection, event);
	costs_add(&summary->costs, &summary->selection, event);
	run_extent_add(&summary->extent, event, &summary->selection);
	switch (event.kind) {
	case EVENT_START:
		summary->starts++;
		summary->started_clock = event.start->clock;
		date_tasks(summary);
		summary->detail = MIN(summary->detail, event.start->detail);
		summary->most_detail = MAX(summary->most_detail, event.start->detail);
		break;
	case EVENT_PROCESS:
		summary->processes++;
		members_add_process(&summary->members, event.process);
		break;
	case EVENT_ATTACH:
		add_note(summary, event.attach);
		summary->calls_only += strcmp(event.attach->detail, DETAIL_CALLS) == 0;
		summary->late += event.attach->gap_ns > 0;
		summary->longest_gap_ns = MAX(summary->longest_gap_ns, event.attach->gap_ns);
		break;
	case EVENT_WINDOW:
		summary->runaways += strcmp(event.window->reason, REASON_RUNAWAY) == 0;
		break;
	case EVENT_WARNING:
		if (!summary->warnings++)
			fail(&summary->first_warning, "%s", event.warning->message);
		break;
	case EVENT_COMM:
		members_add_comm(&summary->members, event.comm);
		break;
	case EVENT_STATE:
		mark(&summary->graph_users, event.state->process, event.state->graphs > 0);
		break;
	case EVENT_SITE:
		callers_add_site(&summary->callers, event.site);
		break;
	case EVENT_SPAN:
		alignment_add(&summary->alignment, event.span);
		add_span(summary, event.span);
		break;
	case EVENT_END:
		add_end(summary, event.end);
		break;
	default:
		break;
	}
}

int summary_kind_compare(const struct summary_kind *a, const char *a_members,
			 const struct summary_kind *b, const char *b_members)
{
	return strcmp(a->words[SPAN_LIB], b->words[SPAN_LIB])
		       ?: strcmp(a->words[SPAN_OP], b->words[SPAN_OP])
		       ?: COMPARE(b->nranks, a->nranks)
		       ?: strverscmp(a_members ?: "", b_members ?: "")
		       ?: COMPARE(a->size_class, b->size_class)
		       ?: memcmp(a->words, b->words, sizeof(a->words))
		       ?: COMPARE(a->channels, b->channels);
}

static int compare_rows(const void *left, const void *right)
{
	const struct summary_row *a = left, *b = right;

	return summary_kind_compare(&a->kind, a->members, &b->kind, b->members);
}

static void release_row(struct summary_row *row)
{
	histogram_free(&row->durations);
	variation_free(&row->variation);
}

void summary_row_merge(struct summary_row *into, const struct summary_row *from)
{
	into->calls += from->calls;
	into->unfinished += from->unfinished;
	into->partial += from->partial;
	into->failed += from->failed;
	into->at_most += from->at_most;
	into->bytes += from->bytes;
	into->moved_bytes += from->moved_bytes;
	into->moving_ns += from->moving_ns;
	into->doubtful_ns += from->doubtful_ns;
	into->lower_bound = is_lower_bound(into);
	histogram_merge(&into->durations, &from->durations);
}

static void absorb(struct summary_row *into, struct summary_row *from)
{
	summary_row_merge(into, from);
	variation_merge(&into->variation, &from->variation, 0);
	release_row(from);
}

static void merge_alike(struct summary *summary)
{
	struct summary_row *rows = summary->rows.items;
	size_t last = 0;

	if (!summary->rows.count)
		return;
	qsort(rows, summary->rows.count, sizeof(*rows), compare_rows);
	for (size_t i = 1; i < summary->rows.count; i++)
		if (compare_rows(&rows[last], &rows[i]) == 0)
			absorb(&rows[last], &rows[i]);
		else
			rows[++last] = rows[i];
	summary->rows.count = last + 1;
}

static void finish_variations(struct summary *summary)
{
	struct variation all = { 0 };

	vector_for_each(&summary->rows, row)
		variation_merge(&all, &row->variation, 0);
	vector_for_each(&summary->rows, row)
		variation_finish(&row->variation, &all);
	variation_free(&all);
}

/* Each process has its own windows, and one that was never left needs no scaling. */
static double scale_of(const struct summary_row *row, const struct costs *costs)
{
	const struct row_caller *caller;
	double calls = 0;

	table_for_each(&row->variation.callers, caller)
		calls += caller->calls * costs_scale(costs, caller->key.process);
	return calls / row->calls;
}

void summary_finish(struct summary *summary)
{
	struct tally *tally;

	date_tasks(summary);
	table_for_each(&summary->by_comm, tally) {
		tally->row.members = members_of(&summary->members, tally->comm);
		if (selection_has_comm(&summary->selection, tally->comm, tally->row.members)) {
			struct summary_note *note =
				note_of(summary, tally->row.kind.words[SPAN_LIB]);

			vector_push(&summary->rows, tally->row);
			if (note)
				note->has_rows = true;
			*(note ? &note->untimed : &summary->launch_only) += tally->launch_only;
		} else {
			release_row(&tally->row);
		}
	}
	table_clear(&summary->by_comm, free);
	merge_alike(summary);
	finish_variations(summary);
	run_extent_finish(&summary->extent, &summary->selection, &summary->members);
	costs_finish(&summary->costs, &summary->selection, &summary->members);
	vector_for_each(&summary->rows, row)
		row->scale = scale_of(row, &summary->costs);
	/* Each window counts afresh, so no one shift lines a rank up. */
	if (summary->costs.most_gaps) {
		alignment_free(&summary->alignment);
		summary->alignment = alignment_new();
	}
	alignment_finish(&summary->alignment);
	shares_finish(&summary->shares, &summary->selection, &summary->members, &summary->costs);
	callers_finish(&summary->callers, &summary->selection, &summary->members);
	summary->complete = summary->starts && summary->starts == summary->ends;
}

static void release_tally(void *value)
{
	struct tally *tally = value;

	release_row(&tally->row);
	variation_free(&tally->undated);
	free(tally);
}

void summary_free(struct summary *summary)
{
	vector_for_each(&summary->rows, row)
		release_row(row);
	free(summary->rows.items);
	free(summary->notes.items);
	table_clear(&summary->by_comm, release_tally);
	lexicon_free(&summary->lexicon);
	table_clear(&summary->graph_users, free);
	table_clear(&summary->gpu_timers, free);
	alignment_free(&summary->alignment);
	shares_free(&summary->shares);
	costs_free(&summary->costs);
	callers_free(&summary->callers);
	members_free(&summary->members);
	run_extent_free(&summary->extent);
	warmup_free(&summary->warmup);
}

bool summary_may_lack_replays(const struct summary *summary)
{
	const uint64_t *process;

	table_for_each(&summary->graph_users, process)
		if (!table_get(&summary->gpu_timers, process))
			return true;
	return false;
}

bool summary_has_comm(struct summary *summary, uint64_t comm)
{
	return selection_has_comm(&summary->selection, comm, members_of(&summary->members, comm));
}

bool summary_bandwidth(const struct summary_row *row, struct bandwidth *bandwidth)
{
	const char *op = row->kind.words[SPAN_OP];
	bool shares = counts_a_share(op), reduces_all = strcmp(op, "allreduce") == 0;
	double n = row->kind.nranks;

	if (!row->moving_ns || !row->moved_bytes || row->at_most ||
	    ((shares || reduces_all) && n < 1))
		return false;
	/* A byte in a nanosecond is one GB/s. */
	bandwidth->algorithm = row->moved_bytes / row->moving_ns;
	bandwidth->bus = bandwidth->algorithm * (reduces_all ? 2 * (n - 1) / n
						 : shares    ? (n - 1) / n
							     : 1);
	return true;
}
