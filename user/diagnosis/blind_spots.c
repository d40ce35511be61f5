#include "diagnosis/blind_spots.h"

#include <string.h>

enum spot { STOPPED, GRAPHS, ONE_HOST, UNREAD, NO_COUNTER, SPOTS };

static const char *const explanations[SPOTS] = {
	[STOPPED] = "stopped by a signal, so nothing can move until SIGCONT",
	[GRAPHS] = "a CUDA graph's replays move no count, and need no proxy op within one host",
	[ONE_HOST] = "nothing was launched, and no proxy op shows a collective within one host",
	[UNREAD] = "memory does not show all that the library does",
	[NO_COUNTER] = "the calls leave no count in memory. A capture would show them",
};

/* SPOTS if it hides nothing. */
static enum spot spot_in(const struct trace_state *state)
{
	if (strcmp(state->phase, PHASE_STOPPED) == 0)
		return STOPPED;
	if (state->one_host)
		return state->graphs > 0 ? GRAPHS : ONE_HOST;
	if (state->subject != SUBJECT_PROCESS || state->stalled_ns != UNKNOWN ||
	    strcmp(state->phase, PHASE_EXITED) == 0)
		return SPOTS;
	return state->complete ? NO_COUNTER : UNREAD;
}

static void note_spot(struct diagnosis *diagnosis, const struct table *moving, enum spot spot)
{
	struct findings *findings = &diagnosis->findings;
	suspect_list hidden = { 0 };

	vector_for_each(&diagnosis->ledger.processes, each) {
		const struct ledger_process *process = *each;
		bool is_hidden = false;

		if (!process->trace->stuck_after_ns || process->superseded ||
		    table_get(moving, &process->job))
			continue;
		vector_for_each(&process->states, state)
			is_hidden |= spot_in(state) == spot;
		if (is_hidden)
			vector_push(&hidden, { process, process->who->world_rank, UNKNOWN });
	}
	if (hidden.count) {
		findings_note(findings, "Progress is invisible on %s: %s.",
			      phrase_suspects(findings, &hidden), explanations[spot]);
		findings->is_blind = true;
	}
	free(hidden.items);
}

void note_blind_spots(struct diagnosis *diagnosis)
{
	struct table moving = TABLE_OF(uint64_t); /* jobs */

	if (diagnosis->findings.list.count)
		return;
	vector_for_each(&diagnosis->ledger.processes, process)
		vector_for_each(&(*process)->states, state)
			if (state->moved && !(*process)->superseded)
				table_put(&moving, &(*process)->job, *process);
	for (enum spot spot = 0; spot < SPOTS; spot++)
		note_spot(diagnosis, &moving, spot);
	table_clear(&moving, NULL);
}
