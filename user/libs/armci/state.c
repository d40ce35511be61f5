#include "libs/armci/state.h"

#include "libs/armci/functions.h"

/* ARMCI has no counter to show a stall. The MPI call within its own may have. */
void armci_read_state(struct reading *reading)
{
	visit_list visits = { 0 };

	reading->complete &= reading_list_visits(reading, true, &visits) == SAW_ALL;
	vector_for_each(&visits, visit) {
		const struct landmark *landmark = reading_landmark(reading, visit->outermost);
		struct reading_item *item = reading_add_call(reading, visit, landmark->name);

		item->hint = reading_caller_hint(reading, visit);
		if (landmark->kind < armci_function_count)
			state_set_word(item->state.op, armci_functions[landmark->kind].op);
	}
	free(visits.items);
}
