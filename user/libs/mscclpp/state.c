#include "libs/mscclpp/state.h"

#include "libs/mscclpp/build.h"
#include "libs/mscclpp/functions.h"

/* Optimised, a barrier jumps to the same code as an all-gather, and neither leaves a frame. */
static void add_call(struct reading *reading, const struct visit *visit)
{
	const struct landmark *landmark = reading_landmark(reading, visit->outermost);
	const char *op = landmark->kind < mscclpp_function_count
				 ? mscclpp_functions[landmark->kind].op
				 : NULL;
	bool is_either = landmark->is_continued && op && strcmp(op, "allgather") == 0;
	struct reading_item *item = reading_add_call(
		reading, visit, is_either ? "TcpBootstrap::allGather or barrier" : landmark->name);

	item->hint = reading_caller_hint(reading, visit);
	state_set_word(item->state.op, is_either ? NULL : op);
}

static void add_calls(struct reading *reading)
{
	visit_list visits = { 0 };
	enum coverage coverage = reading_list_visits(reading, true, &visits);

	/* Outside its bootstrap, nothing on the host shows whether a kernel is getting on. */
	reading->complete &= coverage == SAW_ALL && visits.count;
	vector_for_each(&visits, visit)
		add_call(reading, visit);
	free(visits.items);
}

void mscclpp_read_state(struct reading *reading)
{
	add_calls(reading);
	for (size_t i = 0; i < reading->file_count; i++) {
		const struct reading_file *file = &reading->files[i];
		uint64_t offset = ((const struct mscclpp_build *)file->build)->last_error;

		if (offset)
			reading_take_warning(reading, file->code_base + offset);
	}
}
