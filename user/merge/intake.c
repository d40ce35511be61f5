/* Reads the traces, once, since stdin cannot be read again and a live capture's file grows. */
#include "formats/scratch.h"
#include "formats/trace_reader.h"
#include "merge/stages.h"
#include "util/text.h"

struct input *input_of(const struct merge *merge, uint32_t clock)
{
	return table_get(&merge->inputs_by_clock, &(uint64_t){ clock });
}

static struct input *obtain_input(struct merge *merge, uint64_t clock)
{
	return table_obtain(&merge->inputs_by_clock, &clock, sizeof(struct input));
}

struct owner *owner_of(struct merge *merge, size_t source, uint64_t pid)
{
	struct owner *owner =
		table_obtain(&merge->owners_by_pid, (uint64_t[]){ source, pid }, sizeof(*owner));

	if (!owner->order) {
		vector_push(&merge->owners, owner);
		*owner = (struct owner){ source, .first_ns = INT64_MAX,
					 .order = merge->owners.count };
	}
	return owner;
}

const struct input *owner_input(const struct merge *merge, const struct owner *owner)
{
	const struct source *source = &merge->sources.items[owner->source];
	const struct ledger_process *process = owner->process ?: owner->beside;

	return source->profile ? NULL
			       : input_of(merge, process ? process->trace->clock : source->clock);
}

static void add(void *context, struct event event)
{
	struct merge *merge = context;
	struct input *input;

	ledger_add(&merge->ledger, event);
	if (event.kind == EVENT_START) {
		obtain_input(merge, event.start->clock)->start = *event.start;
	} else if (event.kind == EVENT_END) {
		input = obtain_input(merge, event.end->clock);
		input->end = *event.end;
		input->end.reason = text_copy(input->reason, sizeof(input->reason),
					      event.end->reason, strlen(event.end->reason));
	} else if (event.kind == EVENT_PROCESS) {
		owner_of(merge, merge->sources.count, event.process->stored_number)->process =
			table_get(&merge->ledger.by_number, &(uint64_t){ event.process->number });
	}
}

void intake_keep_event(struct merge *merge)
{
	json_copy_print(&merge->copy, merge->scratch);
}

void intake_end_source(struct merge *merge, struct source source)
{
	source.least_id = INT64_MAX;
	vector_push(&merge->sources, source);
	fputs("null]\n[\n", merge->scratch);
}

static void on_event(void *merge)
{
	intake_keep_event(merge);
}

static void on_trace_end(void *merge, uint32_t clock)
{
	intake_end_source(merge, (struct source){ .clock = clock });
}

bool merge_read(struct merge *merge, char *const *paths, size_t count, struct selection selection,
		struct error *error)
{
	/* The clocks are fitted to all of the collectives, whichever are kept. */
	*merge = (struct merge){ .selection = selection,
				 .ledger = ledger_new(SELECT_ALL, SIZE_MAX),
				 .scratch = scratch_open(error),
				 .inputs_by_clock = TABLE_OF(uint64_t),
				 .owners_by_pid = TABLE_OF(uint64_t[2]),
				 .kept = TABLE_OF(uint64_t[2]) };
	if (!merge->scratch)
		return false;
	fputs("[\n", merge->scratch);
	return trace_read_copying(paths, count, (struct sink){ add, merge },
				  &(struct trace_copier){ &merge->copy, on_event, on_trace_end },
				  error);
}

void merge_free(struct merge *merge)
{
	if (merge->scratch)
		fclose(merge->scratch);
	ledger_free(&merge->ledger);
	json_copy_free(&merge->copy);
	table_clear(&merge->inputs_by_clock, free);
	table_clear(&merge->owners_by_pid, free);
	table_clear(&merge->kept, free);
	vector_for_each(&merge->profiles, profile) {
		free((*profile)->calls.items);
		free((*profile)->spans.items);
		free((*profile)->lanes);
		free(*profile);
	}
	free(merge->inputs.items);
	free(merge->sources.items);
	free(merge->owners.items);
	free(merge->profiles.items);
}
