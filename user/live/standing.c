#include "live/standing.h"

#include <stdio.h>

#include "diagnosis/diagnosis.h"
#include "diagnosis/scene.h"

/* A collective that is slow and still moving is older than its stall. */
static struct flight flight_of(const struct trace_state *state, const struct flight *before)
{
	struct flight flight = { "", state->comm, state->seq, state->time_ns, state->stalled_ns };

	snprintf(flight.name, sizeof(flight.name), "%s",
		 *state->call ? state->call
		 : *state->op ? state->op
			      : "collective");
	if (*before->name && state->has_comm && state->seq != UNKNOWN &&
	    before->comm == state->comm && before->seq == state->seq) {
		flight.seen_ns = before->seen_ns;
		flight.age_ns = MAX(flight.age_ns, state->time_ns - flight.seen_ns);
	}
	return flight;
}

static struct flight oldest_of(const struct ledger_process *process,
			       const struct library_count *library)
{
	struct flight oldest = { .age_ns = UNKNOWN };
	bool is_whole = false, has_moved = false, hides_kernels = false;

	vector_for_each(&process->states, state) {
		if (strcmp(state->lib, library->lib) != 0)
			continue;
		is_whole |= state->complete;
		has_moved |= state->moved;
		hides_kernels |= state->one_host;
		if (state->subject != SUBJECT_OP && state->subject != SUBJECT_CALL)
			continue;

		struct flight flight = flight_of(state, &library->oldest);

		if (!*oldest.name || flight.age_ns > oldest.age_ns)
			oldest = flight;
	}
	if (oldest.age_ns == UNKNOWN && (*oldest.name ? has_moved : is_whole && !hides_kernels))
		oldest.age_ns = 0;
	return oldest;
}

/* Within one host only a finding shows that those who are ahead are waiting. */
static void add_unseen_waits(struct roster *roster, const struct finding *finding)
{
	if (!finding->comm || finding->seq == UNKNOWN || finding->stalled_ns == UNKNOWN)
		return;
	vector_for_each(&finding->comm->seats, seat) {
		struct resident *resident = roster_find(roster, (*seat)->latest->number);
		const struct trace_state *state = seat_state(*seat);

		if (!resident || !state || state->launched <= finding->seq)
			continue;

		struct flight *oldest = &resident_library(resident, finding->lib)->oldest;

		if (oldest->age_ns != UNKNOWN)
			continue;
		*oldest = (struct flight){ "", state->comm, finding->seq, state->time_ns,
					   finding->stalled_ns };
		snprintf(oldest->name, sizeof(oldest->name), "%s", finding->op ?: "collective");
	}
}

/* NCCL can drop an op that has failed, and leave its kernel waiting for ever. */
static void note_failures(struct roster *roster, struct diagnosis *diagnosis)
{
	struct scene scene = scene_new(&diagnosis->ledger, &diagnosis->findings, 0);

	vector_for_each(&scene.actors, actor) {
		struct resident *resident = roster_find(roster, (*actor)->suspect.process->number);

		if (!resident || !((*actor)->has_failed || (*actor)->has_lost_peer))
			continue;
		vector_for_each(&resident->libraries, library)
			if (!*(*library)->oldest.name && !(*actor)->has_moved)
				(*library)->oldest.age_ns = UNKNOWN;
	}
	scene_free(&scene);
}

static size_t count_failed(const struct ledger_process *process, const char *lib)
{
	size_t count = 0;

	vector_for_each(&process->states, state)
		count += *state->error && strcmp(state->lib, lib) == 0;
	return count;
}

void standing_take(const struct rounds *rounds, struct roster *roster, notice_list *notices)
{
	static const struct ledger_process unread;
	struct diagnosis diagnosis = diagnosis_new(SELECT_ALL, SIZE_MAX);

	rounds_deliver(rounds, (struct sink){ diagnosis_add, &diagnosis });
	diagnosis_finish(&diagnosis);
	vector_for_each(&roster->residents, resident) {
		const struct ledger_process *process = table_get(
			&diagnosis.ledger.by_number, &(uint64_t){ (*resident)->process.number });

		vector_for_each(&(*resident)->libraries, library) {
			(*library)->oldest = oldest_of(process ?: &unread, *library);
			(*library)->failed_comms =
				count_failed(process ?: &unread, (*library)->lib);
		}
	}
	note_failures(roster, &diagnosis);
	notices_clear(notices);
	vector_for_each(&diagnosis.findings.list, finding) {
		notices_add(notices, *finding);
		add_unseen_waits(roster, *finding);
	}
	diagnosis_free(&diagnosis);
}
