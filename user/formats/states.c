#include "formats/states.h"

#include <inttypes.h>
#include <string.h>

#include "formats/grid.h"
#include "formats/trace_writer.h"
#include "formats/units.h"

/* An all-to-all has an op for each peer and channel. */
enum { MOST_OPS_SHOWN = 16 };

void states_add(void *context, struct event event)
{
	struct states *states = context;

	if (event.kind == EVENT_PROCESS) {
		struct state_owner owner = { event.process->pid, event.process->world_rank, "" };

		snprintf(owner.host, sizeof(owner.host), "%s", event.process->host);
		vector_push(&states->owners, owner);
	} else if (event.kind == EVENT_STATE) {
		vector_push(&states->states, *event.state);
	} else if (event.kind == EVENT_COMM) {
		vector_push(&states->comms, *event.comm);
	} else if (event.kind == EVENT_LOG) {
		vector_push(&states->logs, *event.log)->text = must(strdup(event.log->text));
	}
}

bool states_show_progress(const struct states *states)
{
	vector_for_each(&states->states, state)
		if (state->moved)
			return true;
	return false;
}

static const struct state_owner *owner_of(const struct states *states, uint32_t process)
{
	return &states->owners.items[process - 1];
}

static void add_number(struct grid *grid, int64_t number)
{
	if (number == UNKNOWN)
		grid_add(grid, "%s", "");
	else
		grid_add(grid, "%" PRId64, number);
}

static void add_fraction(struct grid *grid, int64_t part, int64_t whole)
{
	if (part == UNKNOWN)
		grid_add(grid, "%s", "");
	else
		grid_add(grid, "%" PRId64 "/%" PRId64, part, whole);
}

static void add_process(struct grid *grid, const struct states *states,
			const struct trace_state *state)
{
	const struct state_owner *owner = owner_of(states, state->process);

	add_number(grid, owner->world_rank);
	add_number(grid, owner->pid);
	grid_add(grid, "%s", state->lib);
}

static void add_comm(struct grid *grid, const struct trace_state *state)
{
	if (state->has_comm)
		grid_add(grid, "0x%016" PRIx64, state->comm);
	else
		grid_add(grid, "%s", "");
	add_fraction(grid, state->rank, state->nranks);
}

static void add_process_row(struct grid *grid, const struct states *states,
			    const struct trace_state *state)
{
	(void)states;
	grid_add(grid, "%s", state->phase);
	grid_add(grid, "%s",
		 state->complete || strcmp(state->phase, PHASE_EXITED) == 0
			 ? ""
			 : "not all could be read");
}

static void add_comm_row(struct grid *grid, const struct states *states,
			 const struct trace_state *state)
{
	struct trace_comm about = { .device = UNKNOWN };

	vector_for_each(&states->comms, comm)
		if (comm->process == state->process && comm->comm == state->comm &&
		    comm->rank == state->rank)
			about = *comm;
	add_comm(grid, state);
	grid_add(grid, "%s", about.name);
	add_number(grid, about.device);
	grid_add(grid, "%s", state->phase);
	add_number(grid, state->launched);
	grid_add(grid, "%s", state->op);
	grid_add(grid, "%s", state->error);
}

static void add_op_row(struct grid *grid, const struct states *states,
		       const struct trace_state *state)
{
	(void)states;
	add_comm(grid, state);
	grid_add(grid, "%s", state->op);
	add_number(grid, state->seq);
	add_number(grid, state->channel);
	grid_add(grid, "%s", state->direction);
	add_number(grid, state->peer);
	add_fraction(grid, state->step, state->steps);
	grid_add(grid, "%s", state->waits_for);
	add_number(grid, state->queued);
}

static void add_call_row(struct grid *grid, const struct states *states,
			 const struct trace_state *state)
{
	(void)states;
	add_number(grid, state->tid);
	grid_add(grid, "%s", state->call);
	add_comm(grid, state);
	grid_add(grid, "%s", state->op);
	add_number(grid, state->seq);
	add_number(grid, state->peer);
	add_number(grid, state->tag);
	grid_add(grid, "%s", state->bytes == UNKNOWN ? "" : units_bytes(state->bytes).text);
}

/* clang-format off */
#define PROCESS_COLUMNS { "rank", true }, { "pid", true }, { "lib", false }
#define COMM_COLUMNS { "comm", false }, { "member", true }

static const struct section {
	const char *title;
	void (*add_row)(struct grid *, const struct states *, const struct trace_state *);
	struct grid_column columns[16];
} sections[SUBJECTS] = {
	[SUBJECT_PROCESS] = { "Processes", add_process_row,
		{ PROCESS_COLUMNS, { "state", false }, { "note", false } } },
	[SUBJECT_COMM] = { "Communicators", add_comm_row,
		{ PROCESS_COLUMNS, COMM_COLUMNS, { "name", false }, { "device", true },
		  { "state", false }, { "launched", true }, { "last", false }, { "error", false } } },
	[SUBJECT_OP] = { "Active proxy ops", add_op_row,
		{ PROCESS_COLUMNS, COMM_COLUMNS, { "op", false }, { "seq", true }, { "ch", true },
		  { "way", false }, { "peer", true }, { "step", true }, { "waits for", false },
		  { "queued", true } } },
	[SUBJECT_CALL] = { "Calls under way", add_call_row,
		{ PROCESS_COLUMNS, { "thread", true }, { "call", false }, COMM_COLUMNS, { "op", false },
		  { "seq", true }, { "peer", true }, { "tag", true }, { "size", true } } },
};
/* clang-format on */

static void print_section(const struct states *states, enum subject subject, FILE *out)
{
	const struct section *section = &sections[subject];
	struct grid grid = { .columns = section->columns };
	size_t of_process = 0, left_out = 0;
	uint32_t process = 0;

	while (section->columns[grid.column_count].title)
		grid.column_count++;
	vector_for_each(&states->states, state) {
		if (state->subject != subject)
			continue;
		of_process = state->process == process ? of_process + 1 : 1;
		process = state->process;
		if (subject == SUBJECT_OP && of_process > MOST_OPS_SHOWN) {
			left_out++;
			continue;
		}
		add_process(&grid, states, state);
		section->add_row(&grid, states, state);
	}
	if (!grid.cells.count)
		return;
	fprintf(out, "%s\n", section->title);
	grid_print(&grid, out);
	if (left_out)
		fprintf(out, "and %zu more, which --json lists\n", left_out);
	fputc('\n', out);
}

void states_print_text(const struct states *states, FILE *out)
{
	for (enum subject subject = 0; subject < SUBJECTS; subject++)
		print_section(states, subject, out);
	if (!states->logs.count)
		return;
	fputs("Last warnings, which can be old\n", out);
	vector_for_each(&states->logs, log)
		fprintf(out, "pid %d %s: %s\n", owner_of(states, log->process)->pid, log->lib,
			log->text);
	fputc('\n', out);
}

static void open_entry(const struct states *states, uint32_t process, yajl_gen json)
{
	const struct state_owner *owner = owner_of(states, process);

	json_open_object(json, NULL);
	json_text(json, "host", owner->host);
	json_integer(json, "pid", owner->pid);
	json_integer_if_known(json, "world_rank", owner->world_rank);
}

void states_put_json(const struct states *states, yajl_gen json)
{
	json_open_array(json, "states");
	vector_for_each(&states->states, state) {
		open_entry(states, state->process, json);
		trace_put_state(json, state);
		json_close_object(json);
	}
	json_close_array(json);
	json_open_array(json, "last_warnings");
	vector_for_each(&states->logs, log) {
		open_entry(states, log->process, json);
		json_text(json, "lib", log->lib);
		json_text(json, "text", log->text);
		json_close_object(json);
	}
	json_close_array(json);
}

void states_free(struct states *states)
{
	vector_for_each(&states->logs, log)
		free((char *)log->text);
	free(states->owners.items);
	free(states->states.items);
	free(states->comms.items);
	free(states->logs.items);
	*states = (struct states){ 0 };
}
