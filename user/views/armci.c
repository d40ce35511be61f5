/* The tables of Global Arrays' ARMCI profiler, for every rank. */
#include <inttypes.h>

#include "analysis/armci_profile.h"
#include "views/view.h"

/* clang-format off */
static const struct column transfer_columns[] = {
	{ "world_rank", "rank", OF_COUNT }, { "table", "table", OF_TEXT },
	{ "size_class", "size", OF_SIZE_CLASS },
	{ "gets", "gets", OF_COUNT }, { "puts", "puts", OF_COUNT }, { "accs", "accs", OF_COUNT },
	{ "get_us", "get time", OF_TIME }, { "put_us", "put time", OF_TIME },
	{ "acc_us", "acc time", OF_TIME },
};

static const struct column other_columns[] = {
	{ "world_rank", "rank", OF_COUNT }, { "call", "call", OF_TEXT },
	{ "calls", "calls", OF_COUNT }, { "time_us", "time", OF_TIME },
};

static const struct column shape_columns[] = {
	{ "world_rank", "rank", OF_COUNT }, { "form", "form", OF_TEXT }, { "op", "op", OF_TEXT },
	{ "size_class", "size", OF_SIZE_CLASS }, { "peer", "peer", OF_COUNT },
	{ "bytes", NULL, OF_BYTES }, { "time_us", "time", OF_TIME }, { "shape", "shape", OF_TEXT },
};
/* clang-format on */

static void *create(const struct selection *selection)
{
	struct armci_profile *profile = NEW(struct armci_profile);

	*profile = armci_profile_new(*selection, true);
	return profile;
}

static void destroy(void *profile)
{
	armci_profile_free(profile);
	free(profile);
}

static void add_time(struct sheet *sheet, const struct profile_tally *tally)
{
	sheet_marked(sheet, tally->timed < tally->calls ? '>' : 0,
		     tally->timed ? tally->time_ns : UNKNOWN);
}

static void add_transfers(struct sheet *sheet, const struct profile_process *process,
			  enum profile_table table, int size_class)
{
	struct profile_tally tallies[PROFILE_OPS];
	uint64_t calls = 0;

	for (enum profile_op op = 0; op < PROFILE_OPS; op++) {
		tallies[op] = armci_profile_cell(process, table, op, size_class);
		calls += tallies[op].calls;
	}
	if (!calls)
		return;
	sheet_number(sheet, process->world_rank);
	sheet_text(sheet, profile_table_names[table]);
	sheet_number(sheet, size_class);
	for (enum profile_op op = 0; op < PROFILE_OPS; op++)
		sheet_number(sheet, tallies[op].calls);
	for (enum profile_op op = 0; op < PROFILE_OPS; op++)
		add_time(sheet, &tallies[op]);
}

static void add_others(struct sheet *sheet, const struct profile_process *process)
{
	for (enum profile_other other = 0; other < PROFILE_OTHERS; other++) {
		if (!process->others[other].calls)
			continue;
		sheet_number(sheet, process->world_rank);
		sheet_text(sheet, profile_other_names[other]);
		sheet_number(sheet, process->others[other].calls);
		add_time(sheet, &process->others[other]);
	}
}

static void add_shapes(struct sheet *sheet, const struct profile_process *process)
{
	vector_for_each(&process->calls, call) {
		sheet_number(sheet, process->world_rank);
		sheet_text(sheet, profile_form_names[call->form]);
		sheet_text(sheet, profile_op_names[call->op]);
		sheet_number(sheet, call->size_class);
		sheet_number(sheet, call->peer);
		sheet_number(sheet, call->bytes);
		sheet_number(sheet, call->time_ns);
		sheet_text(sheet, call->shape);
	}
}

static void describe(void *state, struct summary *summary, sheet_list *sheets)
{
	struct sheet *transfers = sheet_new(sheets, "transfers", "Transfers", transfer_columns);
	struct sheet *others = sheet_new(sheets, "calls", "Other calls", other_columns);
	struct sheet *shapes =
		sheet_new(sheets, "shapes", "Each strided or vector transfer", shape_columns);
	struct armci_profile *profile = state;

	(void)summary;
	armci_profile_finish(profile);
	vector_for_each(&profile->processes, process) {
		for (enum profile_table table = 0; table < PROFILE_TABLES; table++)
			for (int size_class = 0; size_class < PROFILE_SIZE_CLASSES; size_class++)
				add_transfers(transfers, *process, table, size_class);
		add_others(others, *process);
		add_shapes(shapes, *process);
	}
	sheet_note(transfers, profile->processes.count
				      ? "Each size stands for calls from that size to just under "
					"twice it, and 2 MiB for all that is larger too."
				      : "No ARMCI call was seen.");
	if (profile->untimed)
		sheet_note(transfers, "Counted but not timed: %" PRIu64 ".", profile->untimed);
	if (profile->unsized + profile->uncounted)
		sheet_note(transfers,
			   "Left out, for want of a size or of a table for their kind: %" PRIu64
			   ".",
			   profile->unsized + profile->uncounted);
}

const struct view armci_view = { "armci", create, armci_profile_add, destroy, describe };
