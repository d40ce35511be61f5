#include "analysis/armci_profile.h"

#include <string.h>

const char *const profile_op_names[PROFILE_OPS] = { "get", "put", "acc" };

const char *const profile_form_names[PROFILE_FORMS] = {
	"contiguous",	      "strided", "vector", "nonblocking contiguous", "nonblocking strided",
	"nonblocking vector",
};

const char *const profile_other_names[PROFILE_OTHERS] = {
	"ARMCI_Wait",  "armci_notify_wait", "ARMCI_Barrier",
	"ARMCI_Fence", "ARMCI_AllFence",    "ARMCI_Rmw",
};

const char *const profile_table_names[PROFILE_TABLES] = {
	"all", "contiguous", "noncontiguous", "nonblocking contiguous", "nonblocking noncontiguous",
};

static const char *const transfer_names[PROFILE_FORMS][PROFILE_OPS] = {
	{ "ARMCI_Get", "ARMCI_Put", "ARMCI_Acc" },
	{ "ARMCI_GetS", "ARMCI_PutS", "ARMCI_AccS" },
	{ "ARMCI_GetV", "ARMCI_PutV", "ARMCI_AccV" },
	{ "ARMCI_NbGet", "ARMCI_NbPut", "ARMCI_NbAcc" },
	{ "ARMCI_NbGetS", "ARMCI_NbPutS", "ARMCI_NbAccS" },
	{ "ARMCI_NbGetV", "ARMCI_NbPutV", "ARMCI_NbAccV" },
};

/* Besides the table of all transfers. */
static const enum profile_table table_of_form[PROFILE_FORMS] = {
	[PROFILE_CONTIGUOUS] = PROFILE_TABLE_CONTIGUOUS,
	[PROFILE_STRIDED] = PROFILE_TABLE_NONCONTIGUOUS,
	[PROFILE_VECTOR] = PROFILE_TABLE_NONCONTIGUOUS,
	[PROFILE_NB_CONTIGUOUS] = PROFILE_TABLE_NB_CONTIGUOUS,
	[PROFILE_NB_STRIDED] = PROFILE_TABLE_NB_NONCONTIGUOUS,
	[PROFILE_NB_VECTOR] = PROFILE_TABLE_NB_NONCONTIGUOUS,
};

struct armci_profile armci_profile_new(struct selection selection, bool keeps_calls)
{
	return (struct armci_profile){ .selection = selection,
				       .keeps_calls = keeps_calls,
				       .by_number = TABLE_OF(uint64_t) };
}

static struct profile_process *process_of(struct armci_profile *profile, uint32_t number)
{
	struct profile_process *process = table_get(&profile->by_number, &(uint64_t){ number });

	if (!process) {
		process = NEW(struct profile_process);
		*process = (struct profile_process){ number, UNKNOWN, UNKNOWN,
						     .transfers = TABLE_OF(uint64_t) };
		table_put(&profile->by_number, &(uint64_t){ number }, process);
	}
	return process;
}

static uint64_t cell_key(unsigned form, unsigned op, unsigned size_class)
{
	return ((uint64_t)size_class * PROFILE_FORMS + form) * PROFILE_OPS + op;
}

static int64_t time_of(const struct span *span)
{
	bool launched = strcmp(span->words[SPAN_TIMING] ?: "", TIMING_LAUNCH) == 0;

	return launched || span->unfinished || span->partial ? UNKNOWN
							     : span->end_ns - span->start_ns;
}

static void count(struct armci_profile *profile, struct profile_process *process,
		  struct profile_tally *tally, const struct span *span)
{
	int64_t time_ns = time_of(span);

	process->counted++;
	tally->calls++;
	if (time_ns == UNKNOWN) {
		profile->untimed++;
		return;
	}
	tally->timed++;
	tally->time_ns += time_ns;
}

static void add_transfer(struct armci_profile *profile, struct profile_process *process,
			 const struct span *span, enum profile_form form, enum profile_op op)
{
	if (!span_has(span, SPAN_BYTES)) {
		profile->unsized++;
		return;
	}

	int64_t bytes = span->numbers[SPAN_BYTES];
	int size_class = MIN(63 - __builtin_clzll(bytes | 1), PROFILE_SIZE_CLASSES - 1);
	uint64_t key = cell_key(form, op, size_class);
	bool has_peer = span_has(span, SPAN_PEER) && span->numbers[SPAN_PEER] <= INT_MAX;

	count(profile, process,
	      table_obtain(&process->transfers, &key, sizeof(struct profile_tally)), span);
	if (profile->keeps_calls && form != PROFILE_CONTIGUOUS && form != PROFILE_NB_CONTIGUOUS)
		vector_push(&process->calls, { span->start_ns, time_of(span), bytes,
					       span->shape ? must(strdup(span->shape)) : NULL,
					       has_peer ? span->numbers[SPAN_PEER] : UNKNOWN, form,
					       op, size_class });
}

static void add_span(struct armci_profile *profile, const struct span *span)
{
	struct profile_process *process = process_of(profile, span->process);
	/* The message layer's barriers count as ARMCI_Barrier. */
	bool barrier = strcmp(span->words[SPAN_OP] ?: "", "barrier") == 0;
	const char *name = barrier ? profile_other_names[PROFILE_BARRIER] : span->name;

	for (enum profile_form form = 0; form < PROFILE_FORMS; form++)
		for (enum profile_op op = 0; op < PROFILE_OPS; op++)
			if (strcmp(name, transfer_names[form][op]) == 0) {
				add_transfer(profile, process, span, form, op);
				return;
			}
	for (enum profile_other other = 0; other < PROFILE_OTHERS; other++)
		if (strcmp(name, profile_other_names[other]) == 0) {
			count(profile, process, &process->others[other], span);
			return;
		}
	profile->uncounted++;
}

void armci_profile_add(void *context, struct event event)
{
	struct armci_profile *profile = context;

	if (event.kind == EVENT_PROCESS) {
		struct profile_process *process = process_of(profile, event.process->number);

		process->pid = event.process->pid;
		process->world_rank = event.process->world_rank;
		free(process->host);
		process->host = *event.process->host ? must(strdup(event.process->host)) : NULL;
	} else if (event.kind == EVENT_SPAN && !profile->selection.comm &&
		   strcmp(event.span->words[SPAN_LIB] ?: "", "armci") == 0 &&
		   selection_has_span(&profile->selection, event.span)) {
		add_span(profile, event.span);
	}
}

static int compare_numbers(int64_t a, int64_t b)
{
	return (a > b) - (a < b);
}

static int compare_calls(const void *left, const void *right)
{
	const struct profile_call *a = left, *b = right;

	return compare_numbers(cell_key(a->form, a->op, a->size_class),
			       cell_key(b->form, b->op, b->size_class))
		       ?: compare_numbers(a->start_ns, b->start_ns);
}

/* As unsigned, an unknown rank comes last. */
static int compare_processes(const void *left, const void *right)
{
	const struct profile_process *a = *(void *const *)left, *b = *(void *const *)right;

	return compare_numbers((unsigned)a->world_rank, (unsigned)b->world_rank)
		       ?: compare_numbers(a->number, b->number);
}

void armci_profile_finish(struct armci_profile *profile)
{
	struct profile_process *process;

	table_for_each(&profile->by_number, process) {
		if (process->counted)
			vector_push(&profile->processes, process);
		if (process->calls.count)
			qsort(process->calls.items, process->calls.count,
			      sizeof(struct profile_call), compare_calls);
	}
	if (profile->processes.count)
		qsort(profile->processes.items, profile->processes.count, sizeof(void *),
		      compare_processes);
}

static void release_process(void *value)
{
	struct profile_process *process = value;

	vector_for_each(&process->calls, call)
		free(call->shape);
	free(process->calls.items);
	table_clear(&process->transfers, free);
	free(process->host);
	free(process);
}

void armci_profile_free(struct armci_profile *profile)
{
	table_clear(&profile->by_number, release_process);
	free(profile->processes.items);
}

struct profile_tally armci_profile_kind(const struct profile_process *process,
					enum profile_form form, enum profile_op op, int size_class)
{
	const struct profile_tally *tally =
		table_get(&process->transfers, &(uint64_t){ cell_key(form, op, size_class) });

	return tally ? *tally : (struct profile_tally){ 0 };
}

struct profile_tally armci_profile_cell(const struct profile_process *process,
					enum profile_table table, enum profile_op op,
					int size_class)
{
	struct profile_tally sum = { 0 };

	for (enum profile_form form = 0; form < PROFILE_FORMS; form++) {
		if (table != PROFILE_TABLE_ALL && table != table_of_form[form])
			continue;

		struct profile_tally kind = armci_profile_kind(process, form, op, size_class);

		sum.calls += kind.calls;
		sum.timed += kind.timed;
		sum.time_ns += kind.time_ns;
	}
	return sum;
}
