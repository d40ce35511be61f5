#include "formats/export_input.h"

#include <string.h>

#include "formats/trace_reader.h"
#include "model/site_table.h"

static void add_process(struct export_input *input, const struct trace_process *event)
{
	*(int64_t *)table_obtain(&input->clocks, &(uint64_t){ event->number }, sizeof(int64_t)) =
		event->clock;
	members_add_process(&input->members, event);
}

static void add_start(struct export_input *input, const struct trace_start *start)
{
	input->starts++;
	if (start->epoch_ns > 0)
		*(int64_t *)table_obtain(&input->epochs, &(uint64_t){ start->clock },
					 sizeof(int64_t)) = start->epoch_ns;
}

static void add(void *context, struct event event)
{
	struct export_input *input = context;

	switch (event.kind) {
	case EVENT_START:
		add_start(input, event.start);
		break;
	case EVENT_PROCESS:
		add_process(input, event.process);
		break;
	case EVENT_COMM:
		members_add_comm(&input->members, event.comm);
		break;
	case EVENT_SITE:
		site_table_add(&input->sites, event.site);
		break;
	case EVENT_LOG:
		shelf_put_log(&input->shelf, event.log);
		break;
	case EVENT_SPAN:
		shelf_put_span(&input->shelf, event.span);
		break;
	case EVENT_WINDOW:
		input->has_gaps |= window_ends_for_budget(event.window);
		break;
	case EVENT_END:
		input->ends++;
		input->lost += event.end->lost;
		input->truncated |= strcmp(event.end->reason, REASON_MAX_SIZE) == 0;
		break;
	default:
		break;
	}
}

static int count_hosts(const struct export_input *input, const struct known_comm *comm)
{
	struct table ranks = TABLE_OF(uint64_t), hosts = TABLE_OF(uint64_t);
	int nranks = comm->members.items[0].nranks;

	vector_for_each(&comm->members, member) {
		const char *host = export_process_of(input, member->process).host;

		if (*host && member->rank < nranks) {
			table_put(&ranks, &(uint64_t){ member->rank }, (void *)comm);
			table_put(&hosts, &(uint64_t){ hash_text(host) }, (void *)comm);
		}
	}

	int count = nranks && ranks.count == (size_t)nranks ? (int)hosts.count : UNKNOWN;

	table_clear(&ranks, NULL);
	table_clear(&hosts, NULL);
	return count;
}

bool export_input_read(struct export_input *input, char *const *paths, size_t count,
		       struct selection selection, struct error *error)
{
	*input = (struct export_input){
		.selection = selection,
		.members = members_new(),
		.epochs = TABLE_OF(uint64_t),
		.clocks = TABLE_OF(uint64_t),
		.host_counts = TABLE_OF(uint64_t),
		.sites = site_table_new(),
	};
	if (!shelf_open(&input->shelf, error) ||
	    !trace_read(paths, count, (struct sink){ add, input }, error))
		return false;
	return shelf_seal(&input->shelf, error);
}

void export_input_free(struct export_input *input)
{
	shelf_free(&input->shelf);
	members_free(&input->members);
	table_clear(&input->epochs, free);
	table_clear(&input->clocks, free);
	table_clear(&input->host_counts, free);
	site_table_free(&input->sites);
}

struct export_process export_process_of(const struct export_input *input, uint32_t process)
{
	const struct known_process *known = members_process(&input->members, process);
	const int64_t *clock = table_get(&input->clocks, &(uint64_t){ process });

	return known && clock ? (struct export_process){ known->host, known->pid, known->world_rank,
							 *clock }
			      : (struct export_process){ "", UNKNOWN, UNKNOWN, UNKNOWN };
}

struct export_comm export_comm_of(struct export_input *input, const struct span *span)
{
	const struct known_comm *comm =
		span_has(span, SPAN_COMM) ? members_comm(&input->members, span->numbers[SPAN_COMM])
					  : NULL;

	if (!comm)
		return (struct export_comm){ "", UNKNOWN };

	int *hosts = table_obtain(&input->host_counts, &comm->id, sizeof(*hosts));

	if (!*hosts)
		*hosts = count_hosts(input, comm);
	return (struct export_comm){ comm->name, *hosts };
}

const struct trace_site *export_site_of(const struct export_input *input, const struct span *span)
{
	return span_has(span, SPAN_SITE)
		       ? site_table_get(&input->sites, span->process, span->numbers[SPAN_SITE])
		       : NULL;
}

int64_t export_epoch_us(const struct export_input *input, int64_t clock, int64_t time_ns)
{
	const int64_t *epoch_ns = table_get(&input->epochs, &clock);

	/* Neither is negative, so their sum fits. */
	return epoch_ns ? (int64_t)(((uint64_t)*epoch_ns + time_ns) / 1000) : UNKNOWN;
}

bool export_has_comm(struct export_input *input, const struct span *span)
{
	uint64_t comm = span->numbers[SPAN_COMM];

	return !input->selection.comm ||
	       (span_has(span, SPAN_COMM) &&
		selection_has_comm(&input->selection, comm, members_of(&input->members, comm)));
}

bool export_fail_empty(const struct export_input *input, const char *wanted, struct error *error)
{
	const struct selection *selection = &input->selection;
	bool narrowed = selection->comm || selection->from_ns || selection->until_ns != INT64_MAX;

	return fail(error, "nothing to export: %s has no %s",
		    narrowed ? "the part that --from, --until or --comm selects" : "the input",
		    wanted);
}
