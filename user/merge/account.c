/* Tells the user what a merge did to the clocks. */
#include "analysis/ranks.h"
#include "formats/grid.h"
#include "formats/units.h"
#include "merge/stages.h"
#include "util/text.h"

struct guests {
	const char *host;
	rank_list ranks;
};

static void add_row(struct grid *grid, const struct merge *merge, const struct input *input,
		    struct guests *guests)
{
	const struct clock_correction *clock = &input->correction;
	bool is_reference = input->trace->reference == input->trace || merge->inputs.count == 1;

	ranks_settle(&guests->ranks);

	char *ranks = ranks_describe(&guests->ranks);

	grid_add(grid, "%zu", input->number);
	grid_add(grid, "%s", guests->host ?: "-");
	grid_add(grid, "%s", ranks);
	free(ranks);
	if (clock->error_ns == UNKNOWN || !input->trace->epoch_ns)
		grid_add(grid, "unknown");
	else
		grid_add(grid, "%+.6f s", clock->offset_ns / NS_PER_S);
	if (clock->error_ns == UNKNOWN) {
		grid_add(grid, "unknown");
		grid_add(grid, "unknown");
		grid_add(grid, input->trace->epoch_ns ? "wall clock alone" : "its start alone");
		return;
	}
	grid_add(grid, "%+.1f ppm", clock->drift * 1e6);
	grid_add(grid, "%s", is_reference ? "0" : units_time(clock->error_ns).text);
	if (is_reference)
		grid_add(grid, "the reference");
	else
		grid_add(grid, "collectives, against input %zu",
			 input_of(merge, clock->reference)->number);
}

static void print_clocks(const struct merge *merge, FILE *out)
{
	static const struct grid_column columns[] = {
		{ "input", true },	{ "host", false }, { "ranks", false },
		{ "offset", true },	{ "drift", true }, { "uncertainty", true },
		{ "placed by", false },
	};
	struct grid grid = { columns, .column_count = ARRAY_SIZE(columns) };
	struct guests *guests = must(calloc(merge->inputs.count + 1, sizeof(*guests)));

	vector_for_each(&merge->owners, owner) {
		const struct ledger_process *process = (*owner)->process;

		if (!process)
			continue;

		struct guests *own = &guests[owner_input(merge, *owner)->number];

		own->host = process->who->host;
		if (process->who->world_rank != UNKNOWN)
			vector_push(&own->ranks, process->who->world_rank);
	}
	vector_for_each(&merge->inputs, input) {
		add_row(&grid, merge, *input, &guests[(*input)->number]);
		free(guests[(*input)->number].ranks.items);
	}
	free(guests);
	grid_print(&grid, out);
}

static void print_profile(const struct merge *merge, const struct profile *profile, FILE *out)
{
	char *path = text_clean(must(strdup(profile->path)));

	if (profile->process)
		fprintf(out, "%s is beside %s %s, by %s.\n", path,
			profile->process->who->world_rank == UNKNOWN ? "process" : "rank",
			members_label(&merge->ledger.members, profile->process->number).text,
			profile->basis == BY_HOST_CLOCK ? "its host's clock" : "their collectives");
	else
		fprintf(out, "%s is of no traced process, so it rests on wall clocks alone.\n",
			path);
	if (profile->is_apart)
		fprintf(out, "%s does not overlap that capture in time.\n", path);
	if (profile->is_cut_short)
		fprintf(out, "%s is cut short, and is merged as far as it goes.\n", path);
	free(path);
}

void merge_print(const struct merge *merge, FILE *out)
{
	size_t unrelated = 0, references = 0, cut_short = 0;
	long double lost = 0;

	print_clocks(merge, out);
	vector_for_each(&merge->inputs, input) {
		unrelated += (*input)->correction.error_ns == UNKNOWN;
		references += (*input)->trace->reference == (*input)->trace;
		cut_short += !(*input)->end.reason;
		lost += (*input)->end.lost;
	}
	if (unrelated)
		fprintf(out,
			"Inputs that rest on wall clocks alone, as they share no timed collective "
			"that can be matched: %zu.\n",
			unrelated);
	if (references > 1)
		fprintf(out,
			"The %zu references share no collective, so wall clocks alone relate "
			"them.\n",
			references);
	if (cut_short)
		fprintf(out, "Inputs that are cut short, and merged as far as they go: %zu.\n",
			cut_short);
	if (lost)
		fprintf(out, "Events that the captures lost: %.0Lf.\n", lost);
	vector_for_each(&merge->profiles, profile)
		print_profile(merge, *profile, out);
}
