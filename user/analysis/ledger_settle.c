/* Puts a ledger in order once all events are in, and looks things up in it. */
#include "analysis/ledger.h"

static int compare_traces(const void *left, const void *right)
{
	const struct ledger_trace *const *a = left, *const *b = right;

	return COMPARE((*a)->clock, (*b)->clock);
}

/* Until something better is known, the hosts' wall clocks relate the traces. */
static void settle_traces(struct ledger *ledger)
{
	struct ledger_trace *trace;
	int64_t first_ns = INT64_MAX;

	table_for_each(&ledger->by_clock, trace)
		if (trace->started) {
			vector_push(&ledger->traces, trace);
			first_ns = MIN(first_ns, trace->epoch_ns ?: INT64_MAX);
		}
	vector_sort(&ledger->traces, compare_traces);
	vector_for_each(&ledger->traces, each) {
		(*each)->offset_ns = (*each)->epoch_ns ? (*each)->epoch_ns - first_ns : 0;
		(*each)->error_ns = ledger->traces.count > 1 ? UNKNOWN : 0;
		if ((*each)->earlier.has_reference) {
			(*each)->reference = table_get(&ledger->by_clock,
						       &(uint64_t){ (*each)->earlier.reference });
			(*each)->error_ns = (*each)->earlier.error_ns;
		}
	}
}

static int compare_ids(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

static bool has_received(const struct ledger_process *process, int64_t task)
{
	size_t at = vector_lower_bound(&process->receivers, &task, compare_ids);

	return at < process->receivers.count && process->receivers.items[at] == task;
}

static int compare_identities(const struct ledger_process *a, const struct ledger_process *b)
{
	return COMPARE((unsigned)a->who->world_rank, (unsigned)b->who->world_rank)
		       ?: strverscmp(a->who->host, b->who->host)
		       ?: COMPARE(a->who->pid, b->who->pid) ?: COMPARE(a->job, b->job);
}

static int compare_processes(const void *left, const void *right)
{
	const struct ledger_process *a = *(struct ledger_process *const *)left;
	const struct ledger_process *b = *(struct ledger_process *const *)right;

	return compare_identities(a, b)
		       ?: COMPARE(ledger_time(a->trace, a->until_ns), ledger_time(b->trace, b->until_ns))
		       ?: COMPARE(a->number, b->number);
}

static int compare_states(const void *left, const void *right)
{
	const struct trace_state *a = left, *b = right;

	return strcmp(a->lib ?: "", b->lib ?: "") ?: COMPARE(b->time_ns, a->time_ns)
	       ?: COMPARE(a->subject, b->subject) ?: COMPARE(a->comm, b->comm)
	       ?: COMPARE(a->rank, b->rank) ?: COMPARE(a->seq, b->seq)
	       ?: COMPARE(a->channel, b->channel) ?: COMPARE(a->peer, b->peer)
	       ?: strcmp(a->direction, b->direction) ?: COMPARE(a->tid, b->tid);
}

/* A reading is worth nothing once the process has been seen to do something since. */
static void keep_last_readings(struct ledger_process *process)
{
	struct trace_state *states = process->states.items;
	size_t kept = 0;

	vector_sort(&process->states, compare_states);
	vector_for_each(&process->states, state)
		if (state->time_ns >= process->active_ns &&
		    (!kept || states[kept - 1].lib != state->lib ||
		     states[kept - 1].time_ns == state->time_ns))
			states[kept++] = *state;
	process->states.count = kept;
}

static int compare_open(const void *left, const void *right)
{
	const struct open_span *a = left, *b = right;

	return COMPARE(a->start_ns, b->start_ns) ?: strcmp(a->name, b->name)
	       ?: COMPARE(a->peer, b->peer);
}

/* A trace of the recent past may lack the windows before its last, which then began late. */
static void settle_gaps(struct ledger_process *process)
{
	size_t count = process->windows_ns.count;

	vector_sort(&process->windows_ns, compare_ids);

	int64_t last_ns = count ? process->windows_ns.items[count - 1] : UNKNOWN;

	if (process->resumed_ns != UNKNOWN)
		process->resumed_ns = last_ns >= process->resumed_ns ? last_ns : process->until_ns;
	else if (process->trace->has_budget && last_ns > process->probed_from_ns)
		process->resumed_ns = last_ns;
}

/* The start of the window that holds the time. For a process with no gap, it is always the same. */
static int64_t window_at(const struct ledger_process *process, int64_t time_ns)
{
	int64_t after_ns = time_ns + (time_ns < INT64_MAX);
	size_t count = vector_lower_bound(&process->windows_ns, &after_ns, compare_ids);

	return count && process->resumed_ns != UNKNOWN ? process->windows_ns.items[count - 1]
						       : INT64_MIN;
}

static void settle_processes(struct ledger *ledger)
{
	struct ledger_process *process;

	table_for_each(&ledger->by_number, process) {
		if (!members_process(&ledger->members, process->number))
			members_add_process(&ledger->members,
					    &(struct trace_process){ .number = process->number,
								     .pid = UNKNOWN,
								     .world_rank = UNKNOWN });
		process->who = members_process(&ledger->members, process->number);
		settle_gaps(process);
		process->exited &= process->until_ns <= ledger->selection.until_ns;
		process->until_ns = MIN(process->until_ns, ledger->selection.until_ns);
		process->from_ns = MIN(process->from_ns, process->until_ns);
		keep_last_readings(process);
		vector_sort(&process->open, compare_open);
		vector_sort(&process->receivers, compare_ids);
		vector_push(&ledger->processes, process);
	}
	vector_sort(&ledger->processes, compare_processes);
	for (size_t i = 1; i < ledger->processes.count; i++)
		ledger->processes.items[i - 1]->superseded =
			ledger->processes.items[i]->who->pid != UNKNOWN &&
			compare_identities(ledger->processes.items[i - 1],
					   ledger->processes.items[i]) == 0;
}

static int compare_positions(const void *left, const void *right)
{
	return COMPARE(((const struct entry *)left)->position,
		       ((const struct entry *)right)->position);
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return compare_positions(a, b) ?: COMPARE(a->launch_ns, b->launch_ns);
}

/* Indices of different windows cannot be compared, so only the last window's are kept. */
static void keep_last_window(struct seat *seat)
{
	int64_t latest_ns = INT64_MIN;
	size_t kept = 0;

	vector_for_each(&seat->entries, entry)
		if (!entry->has_seq)
			latest_ns = MAX(latest_ns, entry->launch_ns);

	int64_t from_ns = window_at(seat->process, latest_ns);

	vector_for_each(&seat->entries, entry)
		if (entry->launch_ns >= from_ns)
			seat->entries.items[kept++] = *entry;
	seat->entries.count = kept;
}

/* A new communicator can have an old one's id, and count afresh. Only the last is kept. */
static void settle_entries(struct seat *seat)
{
	struct entry *entries = seat->entries.items;
	int64_t restart_ns = INT64_MIN;
	size_t kept = 0;

	if (seat->process->resumed_ns != UNKNOWN)
		keep_last_window(seat);
	vector_sort(&seat->entries, compare_entries);
	for (size_t i = 1; i < seat->entries.count; i++)
		if (entries[i].position == entries[i - 1].position &&
		    (restart_ns == INT64_MIN || entries[i].position == entries[kept].position)) {
			restart_ns = entries[i].launch_ns;
			kept = i;
		}
	kept = 0;
	seat->has_seq = true;
	vector_for_each(&seat->entries, entry)
		if (entry->launch_ns >= restart_ns &&
		    (!kept || entries[kept - 1].position != entry->position)) {
			seat->has_seq &= entry->has_seq;
			entry->only_sent = seat->process->has_proxy_ops && entry->timing &&
					   strcmp(entry->timing, TIMING_NETWORK) == 0 &&
					   !has_received(seat->process, entry->id);
			entry->follows_gap = seat->process->resumed_ns != UNKNOWN &&
					     (!kept || window_at(seat->process, entry->launch_ns) >
							       entries[kept - 1].launch_ns);
			entries[kept++] = *entry;
		}
	seat->entries.count = kept;
	seat->is_aligned = seat->has_seq;
}

static int compare_ranks(const void *left, const void *right)
{
	return COMPARE((*(struct seat *const *)left)->rank, (*(struct seat *const *)right)->rank);
}

static int compare_seats(const void *left, const void *right)
{
	const struct seat *a = *(struct seat *const *)left, *b = *(struct seat *const *)right;

	return COMPARE(a->rank, b->rank) ?: compare_processes(&a->process, &b->process);
}

/* Of several traces of one rank, the one with the most collectives gives its entries. */
static void merge_seat(void *into, const void *from)
{
	struct seat **kept = into, *later = *(struct seat *const *)from;

	later->comm->is_ambiguous |= compare_identities((*kept)->process, later->process) != 0;
	if (later->entries.count >= (*kept)->entries.count)
		*kept = later;
	(*kept)->latest = later->process;
}

static void settle_seats(struct ledger_comm *comm)
{
	struct table seated = TABLE_OF(void *);

	comm->is_world = comm->seats.count;
	vector_for_each(&comm->seats, each) {
		struct seat *seat = *each;

		settle_entries(seat);
		comm->is_world &= seat->rank == seat->latest->who->world_rank &&
				  comm->nranks == seat->latest->world_size;
		seat->latest->has_many_ranks |= table_get(&seated, &seat->latest) != NULL;
		table_put(&seated, &seat->latest, seat);
	}
	table_clear(&seated, NULL);
}

static int compare_comms(const void *left, const void *right)
{
	const struct ledger_comm *const *a = left, *const *b = right;

	return COMPARE((*b)->nranks, (*a)->nranks) ?: COMPARE((*a)->id, (*b)->id);
}

static void settle_comms(struct ledger *ledger)
{
	struct ledger_comm *comm;

	table_for_each(&ledger->by_id, comm) {
		vector_sort(&comm->seats, compare_seats);
		comm->seats.count = vector_merge_sorted(comm->seats.items, comm->seats.count,
							sizeof(void *), compare_ranks, merge_seat);
		if (comm->is_ambiguous)
			comm->seats.count = 0;
		settle_seats(comm);
		vector_push(&ledger->comms, comm);
	}
	vector_sort(&ledger->comms, compare_comms);
}

void ledger_finish(struct ledger *ledger)
{
	settle_traces(ledger);
	settle_processes(ledger);
	settle_comms(ledger);
}

struct ledger_comm *ledger_comm(const struct ledger *ledger, uint64_t id)
{
	return table_get(&ledger->by_id, &id);
}

struct seat *comm_seat(const struct ledger_comm *comm, int64_t rank)
{
	if ((uint64_t)rank < comm->seats.count && comm->seats.items[rank]->rank == rank)
		return comm->seats.items[rank];

	const struct seat *key = &(struct seat){ .rank = rank };
	size_t at = vector_lower_bound(&comm->seats, &key, compare_ranks);

	return at < comm->seats.count && comm->seats.items[at]->rank == rank ? comm->seats.items[at]
									     : NULL;
}

struct entry *seat_entry(const struct seat *seat, int64_t position)
{
	size_t at = vector_lower_bound(&seat->entries, &(struct entry){ .position = position },
				       compare_positions);

	return at < seat->entries.count && seat->entries.items[at].position == position
		       ? &seat->entries.items[at]
		       : NULL;
}

bool op_needs_everyone(const char *op)
{
	return strcmp(op, "barrier") == 0 || strncmp(op, "all", 3) == 0 ||
	       strcmp(op, "reducescatter") == 0;
}

bool entry_synchronises(const struct entry *entry)
{
	return op_needs_everyone(entry->op) &&
	       (strcmp(entry->op, "barrier") == 0 || (entry->bytes > 0 && !entry->uneven));
}

bool entry_opens(const struct entry *entry)
{
	return !entry->partial && strcmp(entry->timing, TIMING_LAUNCH) != 0 &&
	       entry_synchronises(entry);
}

bool entry_closes(const struct entry *entry)
{
	return !entry->unfinished && !entry->failed && !entry->only_sent && entry_opens(entry);
}

bool entries_agree(const struct entry *a, const struct entry *b)
{
	return a->op == b->op && (a->bytes == b->bytes || a->bytes == UNKNOWN ||
				  b->bytes == UNKNOWN || a->uneven || b->uneven);
}

/* A seat's next entry. It has what orders it, as a thousand seats' entries are not in the cache. */
struct cursor {
	int64_t position, rank;
	struct part part;
};

static int compare_cursors(const void *left, const void *right)
{
	const struct cursor *a = left, *b = right;

	return COMPARE(a->position, b->position) ?: COMPARE(a->rank, b->rank);
}

static void sift_down(struct cursor *heap, size_t count)
{
	struct cursor moved = *heap;
	size_t at = 0;

	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && compare_cursors(&heap[child + 1], &heap[child]) < 0;
		if (compare_cursors(&moved, &heap[child]) < 0)
			break;
		heap[at] = heap[child];
	}
	heap[at] = moved;
}

static bool step(struct cursor *cursor)
{
	const struct seat *seat = cursor->part.seat;
	const struct entry *next = ++cursor->part.entry,
			   *end = seat->entries.items + seat->entries.count;

	if (next == end)
		return false;
	cursor->position = next->position;
	if (end - next > 2) {
		__builtin_prefetch(&next[1].op);
		__builtin_prefetch(&next[2].position);
	}
	return true;
}

void comm_match(const struct ledger_comm *comm,
		bool (*visit)(void *context, const struct matched *matched), void *context)
{
	VECTOR(struct cursor) heap = { 0 };
	struct matched matched = { 0 };

	vector_for_each(&comm->seats, seat)
		if ((*seat)->is_aligned && (*seat)->entries.count)
			vector_push(&heap, { (*seat)->entries.items->position,
					     (*seat)->rank,
					     { *seat, (*seat)->entries.items } });
	vector_sort(&heap, compare_cursors);
	for (struct cursor *first = heap.items; heap.count;) {
		matched.position = first->position;
		matched.parts.count = 0;
		while (heap.count && first->position == matched.position) {
			vector_push(&matched.parts, first->part);
			if (!step(first))
				*first = heap.items[--heap.count];
			sift_down(heap.items, heap.count);
		}
		if (!visit(context, &matched))
			break;
	}
	free(matched.parts.items);
	free(heap.items);
}
