/* Each communicator, with its members and its traffic. */
#include <inttypes.h>

#include "analysis/ranks.h"
#include "views/view.h"

/* clang-format off */
static const struct column columns[] = {
	{ "lib", "lib", OF_TEXT }, { "comm", "comm", OF_TEXT }, { "name", "name", OF_TEXT },
	{ "nranks", "size", OF_COUNT }, { "traced", "traced", OF_COUNT },
	{ "members", NULL, OF_TEXT }, { "traced_members", "world ranks", OF_TEXT },
	{ "collectives", "collectives", OF_COUNT }, { "sends", "sends", OF_COUNT },
	{ "receives", "receives", OF_COUNT }, { "one_sided", "one-sided", OF_COUNT },
	{ "bytes", "bytes", OF_BYTES }, { "unsized", NULL, OF_COUNT },
	{ "timed", NULL, OF_COUNT }, { "time_us", "time", OF_TIME },
};
/* clang-format on */

enum kind { COLLECTIVES, SENDS, RECEIVES, ONE_SIDED, KINDS };

struct traffic {
	uint64_t comm;
	char lib[WORD_BYTES];
	int64_t nranks;
	uint64_t calls[KINDS], unsized, timed;
	long double bytes, time_ns;
};

struct comms {
	const struct selection *selection;
	struct table traffic;
	uint64_t strays;
};

static void *create(const struct selection *selection)
{
	struct comms *comms = NEW(struct comms);

	*comms = (struct comms){ selection, TABLE_OF(uint64_t), 0 };
	return comms;
}

static struct traffic *traffic_of(struct comms *comms, uint64_t comm, const char *lib,
				  int64_t nranks)
{
	struct traffic *traffic = table_obtain(&comms->traffic, &comm, sizeof(*traffic));

	traffic->comm = comm;
	traffic->nranks = MAX(traffic->nranks, nranks);
	if (!*traffic->lib)
		snprintf(traffic->lib, sizeof(traffic->lib), "%s", lib ?: "");
	return traffic;
}

static void add_task(struct comms *comms, const struct span *task)
{
	struct traffic *traffic = traffic_of(comms, task->numbers[SPAN_COMM], task->words[SPAN_LIB],
					     span_get(task, SPAN_NRANKS));
	enum kind kind = task->category == SPAN_RMA	    ? ONE_SIDED
			 : span_says(task, SPAN_OP, "send") ? SENDS
			 : span_says(task, SPAN_OP, "recv") ? RECEIVES
							    : COLLECTIVES;

	traffic->calls[kind]++;
	if (kind != RECEIVES && !task->failed) {
		traffic->bytes += MAX(span_get(task, SPAN_BYTES), 0);
		traffic->unsized += !span_has(task, SPAN_BYTES);
	}
	if (span_is_timed(task)) {
		traffic->timed++;
		traffic->time_ns += task->end_ns - task->start_ns;
	}
}

static void add(void *state, struct event event)
{
	struct comms *comms = state;

	if (event.kind == EVENT_COMM)
		traffic_of(comms, event.comm->comm, event.comm->lib, event.comm->nranks);
	if (event.kind != EVENT_SPAN || !span_is_task(event.span) ||
	    !selection_has_span(comms->selection, event.span))
		return;
	if (span_has(event.span, SPAN_COMM))
		add_task(comms, event.span);
	else
		comms->strays++;
}

static void add_members(struct sheet *sheet, struct members *members, uint64_t id)
{
	const struct known_comm *comm = members_comm(members, id);
	rank_list local = { 0 }, world = { 0 };

	for (size_t i = 0; comm && i < comm->members.count; i++) {
		const struct member *member = &comm->members.items[i];
		int world_rank = members_label(members, member->process).world_rank;

		vector_push(&local, member->rank);
		if (world_rank != UNKNOWN)
			vector_push(&world, world_rank);
	}
	ranks_settle(&local);
	ranks_settle(&world);

	char *traced = ranks_describe(&world);

	sheet_number(sheet, comm ? (int64_t)local.count : UNKNOWN);
	sheet_text(sheet, members_of(members, id));
	sheet_text(sheet, traced);
	free(traced);
	free(local.items);
	free(world.items);
}

static void add_row(struct sheet *sheet, struct members *members, const struct traffic *traffic)
{
	const struct known_comm *comm = members_comm(members, traffic->comm);

	sheet_text(sheet, traffic->lib);
	sheet_format(sheet, "0x%016" PRIx64, traffic->comm);
	sheet_text(sheet, comm ? comm->name : NULL);
	sheet_number(sheet, traffic->nranks ?: UNKNOWN);
	add_members(sheet, members, traffic->comm);
	for (enum kind kind = 0; kind < KINDS; kind++)
		sheet_number(sheet, traffic->calls[kind]);
	sheet_marked(sheet, traffic->unsized ? '>' : 0, traffic->bytes);
	sheet_number(sheet, traffic->unsized);
	sheet_number(sheet, traffic->timed);
	sheet_number(sheet, traffic->timed ? traffic->time_ns : UNKNOWN);
}

static int compare_traffic(const void *left, const void *right)
{
	const struct traffic *a = left, *b = right;

	return strcmp(a->lib, b->lib) ?: COMPARE(b->bytes, a->bytes) ?: COMPARE(a->comm, b->comm);
}

static void describe(void *state, struct summary *summary, sheet_list *sheets)
{
	struct sheet *sheet = sheet_new(sheets, "comms", "Communicators", columns);
	struct comms *comms = state;
	VECTOR(struct traffic) rows = { 0 };
	const struct traffic *traffic;

	table_for_each(&comms->traffic, traffic)
		if (summary_has_comm(summary, traffic->comm))
			vector_push(&rows, *traffic);
	vector_sort(&rows, compare_traffic);
	vector_for_each(&rows, row)
		add_row(sheet, &summary->members, row);
	sheet_note(sheet, rows.count ? "Figures are summed over the traced ranks. Bytes leave out "
				       "receives, so that a message counts once."
				     : "No communicator was seen.");
	if (comms->strays && !summary->selection.comm)
		sheet_note(sheet, "Calls with no known communicator: %" PRIu64 ".", comms->strays);
	free(rows.items);
}

static void destroy(void *state)
{
	table_clear(&((struct comms *)state)->traffic, free);
	free(state);
}

const struct view comms_view = { "comms", create, add, destroy, describe };
