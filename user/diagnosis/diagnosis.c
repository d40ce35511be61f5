#include "diagnosis/diagnosis.h"

#include "diagnosis/blind_spots.h"
#include "diagnosis/hang.h"
#include "diagnosis/mismatch.h"
#include "diagnosis/slow_links.h"
#include "diagnosis/stragglers.h"

struct diagnosis diagnosis_new(struct selection selection, size_t most_entries)
{
	return (struct diagnosis){ .ledger = ledger_new(selection, most_entries),
				   .activity = activity_new(selection, most_entries) };
}

void diagnosis_add(void *context, struct event event)
{
	struct diagnosis *diagnosis = context;

	ledger_add(&diagnosis->ledger, event);
	if (event.kind == EVENT_SPAN)
		activity_add(&diagnosis->activity, event.span);
}

static void note_unaligned(struct diagnosis *diagnosis)
{
	struct findings *findings = &diagnosis->findings;

	vector_for_each(&diagnosis->ledger.comms, comm) {
		rank_list ranks = { 0 };

		vector_for_each(&(*comm)->seats, seat)
			if (!(*seat)->is_aligned && (*seat)->entries.count)
				vector_push(&ranks, (*seat)->rank);
		if (ranks.count && (*comm)->seats.count > 1 && (*comm)->is_selected) {
			findings->is_blind = true;
			findings_note(findings,
				      "On %s, the collectives of %s cannot be matched with the "
				      "others', so were not compared. A longer capture may help.",
				      phrase_comm(findings, &diagnosis->ledger, *comm),
				      phrase_ranks(findings, *comm, &ranks));
		}
		free(ranks.items);
	}
}

/* A snapshot says for itself what it could not see. */
static bool saw_no_call(const struct ledger *ledger)
{
	vector_for_each(&ledger->processes, process) {
		if ((*process)->active_ns != UNKNOWN || (*process)->trace->stuck_after_ns)
			return false;
		vector_for_each(&(*process)->states, state)
			if (state->subject == SUBJECT_CALL)
				return false;
	}
	return !ledger->comms.count;
}

static bool ends_unseen(const struct ledger_process *process)
{
	return process->resumed_ns >= process->until_ns && !process->exited &&
	       !process->states.count;
}

static void note_gaps(struct diagnosis *diagnosis)
{
	struct findings *findings = &diagnosis->findings;
	size_t cut = 0, lossy = 0, ambiguous = 0, sampled = 0, unseen = 0;
	bool is_empty =
		!findings->list.count && !findings->notes.count && saw_no_call(&diagnosis->ledger);

	vector_for_each(&diagnosis->ledger.traces, trace) {
		cut += !(*trace)->ended;
		lossy += (*trace)->lossy;
	}
	vector_for_each(&diagnosis->ledger.comms, comm)
		ambiguous += (*comm)->is_ambiguous;
	vector_for_each(&diagnosis->ledger.processes, process)
		if ((*process)->resumed_ns != UNKNOWN) {
			sampled++;
			unseen += !(*process)->superseded && ends_unseen(*process);
		}
	if (sampled)
		findings_note(findings,
			      "Processes that a budget left without probes for a time: %zu. A "
			      "fault that came and went in such a gap is not seen.",
			      sampled);
	if (unseen)
		findings_note(findings,
			      "Processes that end in a gap, with no reading of memory: %zu.",
			      unseen);
	if (cut)
		findings_note(findings, "Traces that are cut short: %zu.", cut);
	if (lossy)
		findings_note(findings, "Traces that lost events: %zu.", lossy);
	if (ambiguous)
		findings_note(
			findings,
			"Communicators that are left out, as two processes claim one of their "
			"ranks: %zu. Give the traces of one run.",
			ambiguous);
	if (is_empty)
		findings_note(findings, "No process was seen to use a supported library.");
	findings->is_blind |= cut || lossy || ambiguous || unseen || is_empty;
}

static void apply_selection(struct diagnosis *diagnosis)
{
	struct ledger *ledger = &diagnosis->ledger;
	size_t kept = 0;

	vector_for_each(&ledger->comms, comm) {
		(*comm)->is_selected = selection_has_comm(
			&ledger->selection, (*comm)->id, members_of(&ledger->members, (*comm)->id));
		kept += (*comm)->is_selected;
	}
	if (kept || !ledger->selection.comm)
		return;
	findings_note(&diagnosis->findings, "Nothing matches --comm %s.", ledger->selection.comm);
	diagnosis->findings.is_blind = true;
}

static int64_t stuck_after_ns(const struct diagnosis *diagnosis)
{
	int64_t least_ns = INT64_MAX;

	vector_for_each(&diagnosis->ledger.traces, trace)
		least_ns = MIN(least_ns, (*trace)->stuck_after_ns ?: INT64_MAX);
	return diagnosis->stuck_after_ns
		       ?: least_ns == INT64_MAX ? DEFAULT_STUCK_AFTER_NS
						: least_ns;
}

static void find_stoppages(struct diagnosis *diagnosis)
{
	struct scene scene =
		scene_new(&diagnosis->ledger, &diagnosis->findings, stuck_after_ns(diagnosis));

	find_mismatches(&scene);
	find_hangs(&scene);
	scene_free(&scene);
}

static void find_delays(struct diagnosis *diagnosis)
{
	activity_finish(&diagnosis->activity, &diagnosis->ledger);
	find_stragglers(&diagnosis->ledger, &diagnosis->activity, &diagnosis->findings);
	find_slow_links(&diagnosis->ledger, &diagnosis->activity, &diagnosis->findings);
}

void diagnosis_finish(struct diagnosis *diagnosis)
{
	ledger_finish(&diagnosis->ledger);
	ledger_align(&diagnosis->ledger);
	apply_selection(diagnosis);
	find_stoppages(diagnosis);
	find_delays(diagnosis);
	note_gaps(diagnosis);
	note_unaligned(diagnosis);
	note_blind_spots(diagnosis);
	findings_sort(&diagnosis->findings);
}

void diagnosis_free(struct diagnosis *diagnosis)
{
	findings_free(&diagnosis->findings);
	activity_free(&diagnosis->activity);
	ledger_free(&diagnosis->ledger);
}
