/* Takes the events in. ledger_settle.c puts them in order. */
#include "analysis/ledger.h"

#include <stdio.h>

/* A program can leave any number of requests open. */
enum { MOST_OPEN = 4096 };

/* Positions are shifted and added to. */
#define MOST_POSITION (INT64_C(1) << 53)

struct seat_key {
	uint64_t comm, rank, process;
};

struct ledger ledger_new(struct selection selection, size_t most_entries)
{
	return (struct ledger){
		.members = members_new(),
		.selection = selection,
		.most_entries = most_entries,
		.by_clock = TABLE_OF(uint64_t),
		.by_number = TABLE_OF(uint64_t),
		.by_id = TABLE_OF(uint64_t),
		.seats = TABLE_OF(struct seat_key),
		.words = lexicon_new(),
	};
}

const char *ledger_word(struct ledger *ledger, const char *word)
{
	return lexicon_keep(&ledger->words, word);
}

static struct ledger_trace *trace_of(struct ledger *ledger, uint32_t clock)
{
	struct ledger_trace *trace =
		table_obtain(&ledger->by_clock, &(uint64_t){ clock }, sizeof(*trace));

	trace->clock = clock;
	return trace;
}

static struct ledger_process *process_of(struct ledger *ledger, uint32_t number)
{
	struct ledger_process *process =
		table_obtain(&ledger->by_number, &(uint64_t){ number }, sizeof(*process));

	if (!process->trace)
		*process = (struct ledger_process){ .number = number,
						    .trace = trace_of(ledger, UINT32_MAX),
						    .world_size = UNKNOWN,
						    .from_ns = INT64_MAX,
						    .probed_from_ns = UNKNOWN,
						    .probed_until_ns = UNKNOWN,
						    .resumed_ns = UNKNOWN,
						    .active_ns = UNKNOWN };
	return process;
}

static struct ledger_process *observe(struct ledger *ledger, uint32_t number, int64_t from_ns,
				      int64_t until_ns)
{
	struct ledger_process *process = process_of(ledger, number);

	process->from_ns = MIN(process->from_ns, from_ns);
	process->until_ns = MAX(process->until_ns, until_ns);
	return process;
}

static void note_library(struct ledger *ledger, struct ledger_process *process, const char *name)
{
	enum { MOST_LIBRARIES = 16 };
	const char *lib = ledger_word(ledger, name);

	vector_for_each(&process->libs, known)
		if (*known == lib)
			return;
	if (lib && process->libs.count < MOST_LIBRARIES)
		vector_push(&process->libs, lib);
}

/* Returns NULL if there can be no such rank. */
static struct seat *seat_of(struct ledger *ledger, struct ledger_process *process, const char *lib,
			    uint64_t id, int64_t rank, int64_t nranks)
{
	struct seat_key key = { id, rank, process->number };
	struct seat *seat = table_get(&ledger->seats, &key);

	if (rank < 0 || rank >= nranks || nranks > INT32_MAX)
		return NULL;
	if (!seat) {
		struct ledger_comm *comm = table_obtain(&ledger->by_id, &id, sizeof(*comm));

		comm->id = id;
		comm->lib = ledger_word(ledger, lib);
		seat = table_obtain(&ledger->seats, &key, sizeof(*seat));
		*seat = (struct seat){ comm, rank, UNKNOWN, UNKNOWN, process, .latest = process };
		vector_push(&comm->seats, seat);
		note_library(ledger, process, lib);
	}
	seat->comm->nranks = MAX(seat->comm->nranks, nranks);
	return seat;
}

static bool is_uneven(const struct span *span)
{
	static const char *const marks[] = { "gatherv", "catterv", "toallv", "toallw" };
	bool may_be_marked = strpbrk(span->name, "vVwW");

	for (size_t i = 0; i < ARRAY_SIZE(marks) && may_be_marked; i++)
		if (strcasestr(span->name, marks[i]))
			return true;
	return span->summed || span_says(span, SPAN_OP, "neighbor") ||
	       (strpbrk(span->name, "sS") && strcasestr(span->name, "reduce_scatter") &&
		!strstr(span->name, "_block"));
}

/* Where the call was not seen, NCCL shows what it only moves as bytes. */
static const char *dtype_of(const struct span *span)
{
	bool is_inner = span_has(span, SPAN_PARENT) && !span_has(span, SPAN_CALL) &&
			span_says(span, SPAN_DTYPE, "int8");

	return is_inner ? NULL : span->words[SPAN_DTYPE];
}

static void note_lead(struct seat *seat, const struct span *span)
{
	int64_t uploaded = span_get(span, SPAN_UPLOADED), index = span_get(span, SPAN_INDEX);

	if (index < 0 || uploaded < index || uploaded >= MOST_POSITION)
		return;
	seat->least_lead =
		seat->has_lead ? MIN(seat->least_lead, uploaded - index) : uploaded - index;
	seat->most_lead = MAX(seat->most_lead, uploaded - index);
	seat->has_lead = true;
}

static void add_entry(struct ledger *ledger, struct seat *seat, const struct span *span)
{
	int64_t uploaded = span_get(span, SPAN_UPLOADED);
	/* An index starts afresh in each window, and the library's own count does not. */
	enum span_number place =
		span_has(span, SPAN_SEQ) ? SPAN_SEQ
		: seat->process->trace->has_budget && uploaded >= 0 && uploaded < MOST_POSITION
			? SPAN_UPLOADED
			: SPAN_INDEX;

	note_lead(seat, span);
	ledger->forgot |= vector_forget_if_full(&seat->entries, ledger->most_entries);
	vector_push(&seat->entries,
		    {
			    .position = span_get(span, place),
			    .id = span_get(span, SPAN_ID),
			    .launch_ns = span->start_ns - MAX(span_get(span, SPAN_QUEUED_NS), 0),
			    .start_ns = span->start_ns,
			    .end_ns = span->end_ns,
			    .wait_ns = span_get(span, SPAN_WAIT_NS),
			    .bytes = span_get(span, SPAN_BYTES),
			    .op = ledger_word(ledger, span->words[SPAN_OP]),
			    .dtype = ledger_word(ledger, dtype_of(span)),
			    .algo = ledger_word(ledger, span->words[SPAN_ALGO]),
			    .timing = ledger_word(ledger, span->words[SPAN_TIMING]),
			    .root = MAX(span_get(span, SPAN_ROOT), UNKNOWN),
			    .unfinished = span->unfinished,
			    .partial = span->partial,
			    .failed = span->failed,
			    .has_seq = place != SPAN_INDEX,
			    .is_request = span_has(span, SPAN_POST_NS),
			    .uneven = is_uneven(span),
		    });
}

static void add_open(struct ledger *ledger, struct ledger_process *process, const struct span *span)
{
	struct open_span *open = vector_push(
		&process->open, {
					.category = span->category,
					.lib = ledger_word(ledger, span->words[SPAN_LIB]),
					.op = ledger_word(ledger, span->words[SPAN_OP]),
					.start_ns = span->start_ns,
					.rank = span_get(span, SPAN_RANK),
					.peer = span_get(span, SPAN_PEER),
					.comm = span->numbers[SPAN_COMM],
					.has_comm = span_has(span, SPAN_COMM),
					.is_request = span_has(span, SPAN_POST_NS),
					.has_parent = span_has(span, SPAN_PARENT),
				});

	strncpy(open->name, span->name, sizeof(open->name) - 1);
}

static void add_proxy_op(const struct ledger *ledger, struct ledger_process *process,
			 const struct span *span)
{
	int64_t task = span_get(span, SPAN_PARENT);
	size_t count = process->receivers.count;

	process->has_proxy_ops = true;
	if (strcmp(span->name, "Recv") != 0 ||
	    (count && process->receivers.items[count - 1] == task))
		return;
	vector_forget_if_full(&process->receivers, ledger->most_entries);
	vector_push(&process->receivers, task);
}

static void add_span(struct ledger *ledger, const struct span *span)
{
	if (span->start_ns >= ledger->selection.until_ns || span->category == SPAN_CTRL)
		return;

	struct ledger_process *process =
		observe(ledger, span->process, span->start_ns, span->end_ns);
	bool has_place = span_has(span, SPAN_SEQ) || span_has(span, SPAN_INDEX);

	/* A failure is the end of waiting, and no sign of life. Nor is a finalize that returns. */
	if (!span->unfinished && !span->failed &&
	    (span->category != SPAN_API || !strstr(span->name, "_Finalize")))
		process->active_ns = MAX(process->active_ns, span->end_ns);
	else if (!span->partial)
		process->active_ns = MAX(process->active_ns, span->start_ns);
	if (span->unfinished && process->open.count < MOST_OPEN && span->category != SPAN_GROUP &&
	    span->category != SPAN_PROXY && span->category != SPAN_STEP &&
	    span->category != SPAN_KERNEL)
		add_open(ledger, process, span);
	if (span->category == SPAN_PROXY)
		add_proxy_op(ledger, process, span);
	if (!has_place || !span_is_task(span) || !span_has(span, SPAN_COMM) ||
	    (span->start_ns < ledger->selection.from_ns && !span->unfinished))
		return;

	struct seat *seat =
		seat_of(ledger, process, span->words[SPAN_LIB], span->numbers[SPAN_COMM],
			span_get(span, SPAN_RANK), span_get(span, SPAN_NRANKS));

	if (seat &&
	    span_get(span, span_has(span, SPAN_SEQ) ? SPAN_SEQ : SPAN_INDEX) < MOST_POSITION)
		add_entry(ledger, seat, span);
}

static void add_state(struct ledger *ledger, const struct trace_state *state)
{
	struct ledger_process *process =
		observe(ledger, state->process, state->time_ns, state->time_ns);

	vector_push(&process->states, *state)->lib = ledger_word(ledger, state->lib);
	note_library(ledger, process, state->lib);
	if (!state->has_comm)
		return;

	struct seat *seat =
		seat_of(ledger, process, state->lib, state->comm, state->rank, state->nranks);

	if (!seat || state->launched == UNKNOWN || state->launched >= MOST_POSITION)
		return;
	vector_forget_if_full(&seat->counts, ledger->most_entries);
	vector_push(&seat->counts, { state->time_ns, state->launched, state->stalled_ns });
}

static void add_attach(struct ledger *ledger, const struct trace_attach *attach)
{
	struct ledger_process *process =
		observe(ledger, attach->process, attach->time_ns, attach->time_ns);

	note_library(ledger, process, attach->library.name);
	process->probed_from_ns = MAX(process->probed_from_ns, attach->time_ns);
}

static void add_window(struct ledger *ledger, const struct trace_window *window)
{
	struct ledger_process *process =
		observe(ledger, window->process, window->from_ns, window->until_ns);

	process->exited |= strcmp(window->reason, "exit") == 0;
	vector_forget_if_full(&process->windows_ns, ledger->most_entries);
	vector_push(&process->windows_ns, window->from_ns);
	/* Until a later window is known of, the gap has no end. */
	if (window_ends_for_budget(window))
		process->resumed_ns = MAX(process->resumed_ns, window->until_ns);
	if (process->probed_until_ns == UNKNOWN || window->until_ns < process->probed_until_ns)
		process->probed_until_ns = window->until_ns;
}

static void add_comm(struct ledger *ledger, const struct trace_comm *event)
{
	struct seat *seat = seat_of(ledger, process_of(ledger, event->process), event->lib,
				    event->comm, event->rank, event->nranks);

	members_add_comm(&ledger->members, event);
	if (seat)
		seat->device = MAX(seat->device, event->device);
	if (seat && event->has_node)
		seat->node = MAX(seat->node, event->node);
}

static void add_process(struct ledger *ledger, const struct trace_process *event)
{
	struct ledger_process *process = process_of(ledger, event->number);

	members_add_process(&ledger->members, event);
	process->trace = trace_of(ledger, event->clock);
	process->trace->earlier = event->correction;
	process->job = event->job;
	process->world_size = event->world_size;
}

static void add_log(struct ledger *ledger, const struct trace_log *log)
{
	struct ledger_process *process = process_of(ledger, log->process);

	if (!log->from_memory || (process->last_warning && log->time_ns < process->warned_ns))
		return;
	free(process->last_warning);
	process->last_warning = must(strdup(log->text));
	process->warned_ns = log->time_ns;
}

void ledger_add(void *context, struct event event)
{
	struct ledger *ledger = context;
	struct ledger_trace *trace;

	switch (event.kind) {
	case EVENT_START:
		trace = trace_of(ledger, event.start->clock);
		trace->epoch_ns = MAX(event.start->epoch_ns, 0);
		trace->stuck_after_ns = event.start->stuck_after_ns;
		trace->has_budget = event.start->budget;
		trace->started = true;
		break;
	case EVENT_END:
		trace = trace_of(ledger, event.end->clock);
		trace->length_ns = event.end->time_ns;
		trace->lossy = event.end->lost;
		trace->ended = strcmp(event.end->reason, REASON_MAX_SIZE) != 0;
		break;
	case EVENT_PROCESS:
		add_process(ledger, event.process);
		break;
	case EVENT_ATTACH:
		add_attach(ledger, event.attach);
		break;
	case EVENT_WINDOW:
		add_window(ledger, event.window);
		break;
	case EVENT_COMM:
		add_comm(ledger, event.comm);
		break;
	case EVENT_STATE:
		if (event.state->time_ns < ledger->selection.until_ns)
			add_state(ledger, event.state);
		break;
	case EVENT_LOG:
		add_log(ledger, event.log);
		break;
	case EVENT_SPAN:
		add_span(ledger, event.span);
		break;
	default:
		break;
	}
}

static void release_process(void *value)
{
	struct ledger_process *process = value;

	free(process->libs.items);
	free(process->open.items);
	free(process->states.items);
	free(process->receivers.items);
	free(process->windows_ns.items);
	free(process->last_warning);
	free(process);
}

static void release_comm(void *value)
{
	free(((struct ledger_comm *)value)->seats.items);
	free(value);
}

static void release_seat(void *value)
{
	free(((struct seat *)value)->entries.items);
	free(((struct seat *)value)->counts.items);
	free(value);
}

void ledger_free(struct ledger *ledger)
{
	table_clear(&ledger->by_clock, free);
	table_clear(&ledger->by_number, release_process);
	table_clear(&ledger->by_id, release_comm);
	table_clear(&ledger->seats, release_seat);
	lexicon_free(&ledger->words);
	members_free(&ledger->members);
	free(ledger->traces.items);
	free(ledger->processes.items);
	free(ledger->comms.items);
}
