#include "live/roster.h"

#include <stdio.h>

#define LINGER_NS (60 * NS_PER_S)

enum { MOST_ENDED = 64, MOST_COMMS = 2048 };

static int compare_to_number(const void *resident, const void *number)
{
	return COMPARE((*(struct resident *const *)resident)->process.number,
		       *(const uint32_t *)number);
}

struct resident *roster_find(const struct roster *roster, uint32_t number)
{
	size_t at = vector_lower_bound(&roster->residents, &number, compare_to_number);

	return at < roster->residents.count && roster->residents.items[at]->process.number == number
		       ? roster->residents.items[at]
		       : NULL;
}

struct library_count *resident_library(struct resident *resident, const char *lib)
{
	vector_for_each(&resident->libraries, known)
		if (strcmp((*known)->lib, lib) == 0)
			return *known;

	struct library_count *library =
		*vector_push(&resident->libraries, NEW(struct library_count));

	snprintf(library->lib, sizeof(library->lib), "%s", lib);
	library->oldest.age_ns = UNKNOWN;
	return library;
}

static void release(struct resident *resident)
{
	vector_for_each(&resident->libraries, library) {
		free((*library)->ops.items);
		free(*library);
	}
	free(resident->libraries.items);
	free(resident->comms.items);
	free((char *)resident->process.host);
	free((char *)resident->process.command);
	free((char *)resident->process.pod);
	free(resident);
}

static void drop(struct roster *roster, size_t at)
{
	struct resident **place = &roster->residents.items[at];

	release(*place);
	memmove(place, place + 1, (--roster->residents.count - at) * sizeof(*place));
}

static void admit(struct roster *roster, const struct trace_process *process)
{
	struct resident *resident = NEW(struct resident);

	for (size_t i = roster->residents.count; i--;)
		if (roster->residents.items[i]->process.pid == process->pid)
			drop(roster, i);
	*resident = (struct resident){ *process, .ended_ns = UNKNOWN };
	resident->process.host = must(strdup(process->host));
	resident->process.command = must(strdup(process->command));
	resident->process.pod = must(strdup(process->pod ?: ""));
	resident->process.libraries = NULL;
	resident->process.library_count = 0;
	vector_push(&roster->residents, resident);
}

static struct op_count *count_of(struct library_count *library, const char *op)
{
	vector_for_each(&library->ops, known)
		if (strcmp(known->op, op) == 0)
			return known;

	struct op_count *count = vector_push(&library->ops, { .calls = 0 });

	snprintf(count->op, sizeof(count->op), "%s", op);
	return count;
}

static void add_task(struct resident *resident, const struct span *task)
{
	struct op_count *count =
		count_of(resident_library(resident, task->words[SPAN_LIB]), task->words[SPAN_OP]);

	count->calls++;
	if (!span_has(task, SPAN_BYTES) || task->failed || task->at_most)
		return;
	count->bytes += task->numbers[SPAN_BYTES];
	count->has_bytes = true;
}

static void add_cost(struct resident *resident, const struct trace_cost *cost)
{
	struct trace_cost *sum = &resident_library(resident, cost->lib)->cost;

	sum->process = cost->process;
	if (cost->from_ns < cost->until_ns)
		sum->until_ns = cost->until_ns;
	sum->live_ns += cost->live_ns;
	sum->cost_ns += cost->cost_ns;
}

static void add_comm(struct resident *resident, const struct trace_comm *comm)
{
	struct trace_comm kept = *comm;

	kept.lib = resident_library(resident, comm->lib)->lib;
	vector_for_each(&resident->comms, known)
		if (known->comm == comm->comm && known->rank == comm->rank) {
			*known = kept;
			return;
		}
	vector_forget_if_full(&resident->comms, MOST_COMMS);
	vector_push(&resident->comms, kept);
}

void roster_add(void *context, struct event event)
{
	struct roster *roster = context;
	struct resident *resident;

	switch (event.kind) {
	case EVENT_PROCESS:
		admit(roster, event.process);
		break;
	case EVENT_ATTACH:
		if ((resident = roster_find(roster, event.attach->process)))
			resident_library(resident, event.attach->library.name);
		break;
	case EVENT_COMM:
		if ((resident = roster_find(roster, event.comm->process)))
			add_comm(resident, event.comm);
		break;
	case EVENT_COST:
		if ((resident = roster_find(roster, event.cost->process)))
			add_cost(resident, event.cost);
		break;
	case EVENT_SPAN:
		if (span_is_task(event.span) &&
		    (resident = roster_find(roster, event.span->process)))
			add_task(resident, event.span);
		break;
	default:
		break;
	}
}

struct trace_cost roster_trim_cost(const struct roster *roster, struct trace_cost cost)
{
	struct resident *resident = roster_find(roster, cost.process);
	int64_t known_ns = resident ? resident_library(resident, cost.lib)->cost.until_ns : 0;

	if (known_ns <= cost.from_ns || cost.from_ns == cost.until_ns)
		return cost;
	known_ns = MIN(known_ns, cost.until_ns);
	cost.live_ns *= (double)(cost.until_ns - known_ns) / (cost.until_ns - cost.from_ns);
	cost.from_ns = known_ns;
	return cost;
}

void roster_introduce(const struct roster *roster, struct sink sink)
{
	vector_for_each(&roster->residents, resident) {
		if (!resident_is_running(*resident))
			continue;
		sink_deliver(&sink,
			     (struct event){ EVENT_PROCESS, .process = &(*resident)->process });
		vector_for_each(&(*resident)->comms, comm)
			sink_deliver(&sink, (struct event){ EVENT_COMM, .comm = comm });
	}
}

void roster_forget(struct roster *roster, int64_t now_ns)
{
	size_t ended = 0;

	for (size_t i = roster->residents.count; i--;) {
		const struct resident *resident = roster->residents.items[i];

		if (!resident_is_running(resident) &&
		    (now_ns - resident->ended_ns > LINGER_NS || ++ended > MOST_ENDED))
			drop(roster, i);
	}
}

void roster_free(struct roster *roster)
{
	vector_for_each(&roster->residents, resident)
		release(*resident);
	free(roster->residents.items);
}
