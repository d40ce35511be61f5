#include "libs/reading.h"

#include <string.h>

#include "util/text.h"

enum { CALLER_BYTES = 512 };

const struct stacks *shared_stacks_get(struct shared_stacks *shared, bool wants_running)
{
	struct stack_request request = shared->request;

	request.may_pause &= wants_running;
	if (!shared->is_read ||
	    (request.may_pause && !shared->has_paused && !stacks_copied_all(&shared->stacks))) {
		stacks_free(&shared->stacks);
		shared->stacks = stacks_read(request);
		shared->is_read = true;
		shared->has_paused = request.may_pause;
	}
	return &shared->stacks;
}

const struct landmark *reading_landmark(const struct reading *reading,
					const struct sighting *sighting)
{
	size_t file = sighting->set - reading->first_set;

	return file < reading->file_count
		       ? &reading->files[file].build->landmarks.items[sighting->landmark]
		       : NULL;
}

/* A stack that cannot be unwound is no loss if nothing on it leads into a landmark. */
static bool may_hide_a_call(const struct reading *reading, const struct thread_stack *thread)
{
	struct stack_copy stack = stacks_data(&reading->shared->stacks, thread);
	uint64_t word = thread->copy.registers.pc;

	if (thread->is_whole)
		return false;
	for (size_t i = 0; i <= stack.bytes / sizeof(word); i++) {
		for (size_t file = 0; file < reading->file_count; file++) {
			uint64_t offset = word - reading->files[file].code_base;

			if (offset <= UINT32_MAX &&
			    landmarks_find(&reading->files[file].build->landmarks, offset))
				return true;
		}
		stack_copy_read(&stack, stack.address + i * sizeof(word), sizeof(word), &word);
	}
	return false;
}

enum coverage reading_list_visits(const struct reading *reading, bool wants_running,
				  visit_list *visits)
{
	const struct stacks *stacks = shared_stacks_get(reading->shared, wants_running);
	enum coverage coverage = stacks->listed_all ? SAW_ALL : SAW_SOME;

	for (size_t i = 0; i < stacks->count; i++) {
		struct visit visit = { &stacks->threads[i], NULL };

		for (size_t depth = 0; depth < visit.thread->sighting_count; depth++)
			if (reading_landmark(reading, &visit.thread->sightings[depth]))
				visit.outermost = &visit.thread->sightings[depth];
		if (visit.outermost)
			vector_push(visits, visit);
		else if (!visit.thread->copy.copied)
			coverage = MIN(coverage, SAW_ALL_RESTING);
		else if (may_hide_a_call(reading, visit.thread))
			coverage = SAW_SOME;
	}
	return coverage;
}

struct reading_item *reading_add_call(struct reading *reading, const struct visit *visit,
				      const char *name)
{
	struct reading_item item = { state_new(SUBJECT_CALL), .rest = visit->thread->copy.rest };

	item.identity = item.state.tid = visit->thread->copy.tid;
	text_copy(item.state.call, sizeof(item.state.call), name,
		  strnlen(name, LANDMARK_NAME_BYTES));
	item.mark = hash_more(hash_more(hash_text(item.state.call), visit->outermost->caller.pc),
			      visit->outermost->canonical);
	return vector_push(&reading->items, item);
}

struct stack_copy reading_frames(const struct reading *reading, const struct visit *visit,
				 const struct sighting *sighting)
{
	struct stack_copy stack = stacks_data(&reading->shared->stacks, visit->thread);

	stack.bytes = MIN(stack.bytes, sighting->canonical - stack.address);
	return stack;
}

uint64_t reading_caller_hint(const struct reading *reading, const struct visit *visit)
{
	struct stack_copy stack = stacks_data(&reading->shared->stacks, visit->thread);
	const struct registers *caller = &visit->outermost->caller;
	uint64_t hint = 1, word;

	for (uint32_t left = machine_preserved_registers; left; left &= left - 1) {
		if (!(caller->known & left & -left))
			return 0;
		hint = hash_more(hint, caller->values[__builtin_ctz(left)]);
	}
	for (size_t at = 0; at < CALLER_BYTES; at += sizeof(word))
		if (stack_copy_read(&stack, visit->outermost->canonical + at, sizeof(word), &word))
			hint = hash_more(hint, word);
	return hint;
}

void reading_take_warning(struct reading *reading, uint64_t address)
{
	char *text = reading->warning;

	if (*text)
		return;
	memory_string(&reading->memory, address, text, sizeof(reading->warning));
	for (char *at = text; (at = strchr(at, '\n'));)
		*at = at[1] ? ' ' : '\0';
	text_clean(text);
}

void state_take_comm(struct trace_state *state, const struct span *span)
{
	state->has_comm = span_has(span, SPAN_COMM);
	state->comm = span->numbers[SPAN_COMM];
	if (span_has(span, SPAN_RANK)) {
		state->rank = span->numbers[SPAN_RANK];
		state->nranks = span->numbers[SPAN_NRANKS];
	}
}

void state_join(struct trace_state *state, const struct trace_state *comm)
{
	state->has_comm = comm->has_comm;
	state->comm = comm->comm;
	state->rank = comm->rank;
	state->nranks = comm->nranks;
}
