#include "diagnosis/scene.h"

struct place {
	const struct ledger_process *process;
	int64_t device;
};

/* The ranks of one process are told apart by their devices. */
static struct place place_of(const struct seat *seat)
{
	return (struct place){ seat->latest,
			       seat->latest->has_many_ranks ? seat->device : UNKNOWN };
}

struct actor *scene_actor(const struct scene *scene, const struct seat *seat)
{
	struct place place = place_of(seat);

	return table_get(&scene->by_place, &place);
}

const struct trace_state *seat_state(const struct seat *seat)
{
	vector_for_each(&seat->latest->states, state)
		if (state->subject == SUBJECT_COMM && state->has_comm &&
		    state->comm == seat->comm->id && state->rank == seat->rank)
			return state;
	return NULL;
}

static const struct trace_state *reading_of(const struct ledger_process *process, const char *lib)
{
	vector_for_each(&process->states, state)
		if (state->subject == SUBJECT_PROCESS && state->lib == lib)
			return state;
	return NULL;
}

/* But for a budget's gaps. */
static bool was_probed_throughout(const struct ledger_process *process)
{
	return process->trace->ended && !process->trace->lossy && process->active_ns != UNKNOWN;
}

bool actor_was_read_whole(const struct actor *actor, const char *lib)
{
	const struct trace_state *reading = reading_of(actor->suspect.process, lib);

	return reading && reading->complete;
}

bool actor_is_in_view(const struct actor *actor, const char *lib)
{
	const struct ledger_process *process = actor->suspect.process;

	/* A call that began in a gap is unseen until it ends. */
	return actor->exited || actor_was_read_whole(actor, lib) ||
	       (was_probed_throughout(process) && process->active_ns >= process->resumed_ns);
}

const struct seat *actor_seat(const struct actor *actor, const struct ledger_comm *comm)
{
	vector_for_each(&actor->seats, seat)
		if ((*seat)->comm == comm)
			return *seat;
	return NULL;
}

/* Memory shows better than spans what is still going on, if it was read whole. */
static bool shows(const struct ledger_process *process, const char *lib, enum subject subject)
{
	vector_for_each(&process->states, state)
		if (state->lib == lib && state->subject == subject)
			return true;
	return false;
}

/* For how long all that memory shows of the process has been still. */
static int64_t still_time(const struct ledger_process *process)
{
	int64_t least_ns = INT64_MAX;

	vector_for_each(&process->states, state) {
		const struct trace_state *reading = reading_of(process, state->lib);
		int64_t still_ns = state->stalled_ns;

		/* A communicator with no count is as still as the threads that could use it. */
		if (state->subject == SUBJECT_COMM && still_ns == UNKNOWN &&
		    state->launched == UNKNOWN) {
			if (shows(process, state->lib, SUBJECT_CALL))
				continue;
			still_ns = reading ? reading->stalled_ns : UNKNOWN;
		}
		if (state->subject != SUBJECT_PROCESS)
			least_ns = MIN(least_ns, MAX(still_ns, 0));
	}
	return least_ns == INT64_MAX ? 0 : least_ns;
}

/* A process that has moved can have come to a halt since. */
static int64_t halted_time(const struct ledger_process *process)
{
	int64_t least_ns = INT64_MAX;
	bool is_in_call = false;

	vector_for_each(&process->states, state)
		if (state->subject != SUBJECT_PROCESS) {
			least_ns = MIN(least_ns, MAX(state->stalled_ns, 0));
			is_in_call |= state->subject == SUBJECT_CALL;
		}
	return is_in_call ? least_ns : 0;
}

static int64_t silent_time(const struct ledger_process *process)
{
	return process->until_ns - MAX(process->active_ns, process->from_ns);
}

static int64_t quiet_time(const struct ledger_process *process)
{
	int64_t quiet_ns = silent_time(process);

	/* Silence in a gap shows nothing, but readings of memory go on through it. */
	if (process->resumed_ns != UNKNOWN)
		quiet_ns = MIN(quiet_ns,
			       MAX(process->until_ns - process->resumed_ns, still_time(process)));
	vector_for_each(&process->states, state)
		if (state->moved && !was_probed_throughout(process))
			quiet_ns = MIN(quiet_ns, halted_time(process));
	return process->trace->ended ? MAX(quiet_ns, 0) : 0;
}

/* Some versions of NCCL drop an op that fails, and leave only one of these warnings. */
static bool is_of_a_connection(const char *warning)
{
	return warning &&
	       (strcasestr(warning, "socketProgress") || strstr(warning, "Got completion"));
}

static struct actor *obtain_actor(struct scene *scene, struct place place)
{
	const struct ledger_process *process = place.process;
	struct actor *actor = table_obtain(&scene->by_place, &place, sizeof(*actor));

	if (actor->suspect.process)
		return actor;
	actor->suspect = (struct suspect){ process, process->who->world_rank, place.device };
	actor->quiet_ns = quiet_time(process);
	actor->until_ns = ledger_time(process->trace, process->until_ns);
	actor->exited = process->exited;
	/* Some versions leave no error in the communicator. */
	actor->has_lost_peer =
		process->last_warning && strstr(process->last_warning, "remote peer");
	actor->has_moved =
		process->active_ns != UNKNOWN || !process->trace->ended || process->trace->lossy;
	actor->is_silent_in_gap =
		process->resumed_ns != UNKNOWN && scene_is_long_quiet(scene, silent_time(process));
	vector_for_each(&process->states, state) {
		actor->has_moved |= state->moved;
		actor->is_silent_in_gap &= !state->moved;
		actor->has_graphs |= state->graphs > 0;
		actor->has_error |= *state->error != '\0';
		actor->has_lost_peer |= strcmp(state->error, "remote_error") == 0;
		actor->exited |= strcmp(state->phase, PHASE_EXITED) == 0;
		actor->stopped |= strcmp(state->phase, PHASE_STOPPED) == 0;
	}
	actor->has_failed = actor->has_error || is_of_a_connection(process->last_warning);
	vector_push(&scene->actors, actor);
	return actor;
}

static const struct seat *seat_at(const struct scene *scene, const struct ledger_process *process,
				  bool has_comm, uint64_t id, int64_t rank)
{
	const struct ledger_comm *comm = has_comm ? ledger_comm(scene->ledger, id) : NULL;
	const struct seat *seat = comm ? comm_seat(comm, rank) : NULL;

	return seat && seat->latest == process ? seat : NULL;
}

static bool is_transfer(const char *op)
{
	return op && (strcmp(op, "send") == 0 || strcmp(op, "recv") == 0);
}

static bool names_start_up(const char *call)
{
	static const char *const marks[] = { "_Init", "CommInit", "bootstrapInit",
					     "connectFullMesh", "TCPStore" };

	for (size_t i = 0; call && i < ARRAY_SIZE(marks); i++)
		if (strstr(call, marks[i]))
			return true;
	return false;
}

/* Without a communicator, or a transfer's peer, it is only known to be waiting. */
static void add_block(struct scene *scene, const struct ledger_process *process, struct block block)
{
	const struct seat *seat = block.seat;

	if (!seat ||
	    (block.kind == IN_TRANSFER && (block.peer < 0 || block.peer >= seat->comm->nranks)))
		block.kind = IN_CALL;
	if (block.kind == IN_TRANSFER && block.peer == seat->rank && !block.call)
		return;
	block.actor =
		obtain_actor(scene, seat ? place_of(seat) : (struct place){ process, UNKNOWN });
	block.is_start_up |= names_start_up(block.call);
	if (block.stalled_ns == UNKNOWN) {
		block.stalled_ns = block.actor->quiet_ns;
		block.may_move = !was_probed_throughout(process);
	}
	/* One that is stopped waits for nobody. */
	if (!block.actor->stopped)
		vector_push(&block.actor->blocks, block);
}

static void add_state(struct scene *scene, const struct ledger_process *process,
		      const struct trace_state *state)
{
	const char *op = ledger_word(scene->ledger, state->op);
	bool is_starting = state->subject == SUBJECT_COMM && strcmp(state->phase, PHASE_INIT) == 0;

	if (state->subject != SUBJECT_OP && state->subject != SUBJECT_CALL && !is_starting)
		return;
	add_block(
		scene, process,
		(struct block){
			.kind = is_transfer(op)			     ? IN_TRANSFER
				: op || state->subject == SUBJECT_OP ? IN_COLLECTIVE
								     : IN_CALL,
			.seat = seat_at(scene, process, state->has_comm, state->comm, state->rank),
			.lib = state->lib,
			.op = op,
			.call = *state->call ? state->call : NULL,
			.state = state,
			.position = state->seq,
			.peer = state->peer,
			.stalled_ns = state->stalled_ns,
			.is_start_up = is_starting,
		});
}

static bool is_idle_in(const struct ledger_process *process, const char *lib)
{
	const struct trace_state *reading = reading_of(process, lib);

	return reading && reading->complete && !shows(process, lib, SUBJECT_OP) &&
	       !shows(process, lib, SUBJECT_CALL);
}

/* Requests hold a thread up only while it is in a call that waits for them. */
static bool is_in_wait(const struct ledger_process *process)
{
	vector_for_each(&process->open, open)
		if (open->category == SPAN_API && strstr(open->name, "Wait"))
			return true;
	return false;
}

static void add_open_spans(struct scene *scene, const struct ledger_process *process)
{
	bool in_wait = is_in_wait(process);
	size_t transfers = 0;

	vector_for_each(&process->open, open)
		transfers += open->category == SPAN_P2P && (in_wait || !open->is_request);
	vector_for_each(&process->open, open) {
		const struct seat *seat =
			seat_at(scene, process, open->has_comm, open->comm, open->rank);
		bool has_entry = open->category == SPAN_COLL && seat && seat->process == process &&
				 seat_is_current(seat);

		if (has_entry || (open->is_request && !in_wait) || is_idle_in(process, open->lib) ||
		    shows(process, open->lib, SUBJECT_OP) ||
		    (open->category == SPAN_INIT && open->has_parent))
			continue;
		add_block(scene, process,
			  (struct block){
				  .kind = open->category == SPAN_COLL  ? IN_COLLECTIVE
					  : open->category == SPAN_P2P ? IN_TRANSFER
								       : IN_CALL,
				  .seat = seat,
				  .lib = open->lib,
				  .op = open->op,
				  .call = open->name,
				  .position = UNKNOWN,
				  .peer = open->peer,
				  .stalled_ns = MIN(process->until_ns - open->start_ns,
						    quiet_time(process)),
				  .is_one_of_several = transfers > 1,
			  });
	}
}

/* The host can have queued any number, and the oldest is the one that runs. */
static void add_open_entry(struct scene *scene, const struct seat *seat)
{
	const struct ledger_process *process = seat->latest;
	const struct entry *oldest = NULL;
	int64_t moved_ns = INT64_MIN;

	if (seat->process != process || !seat_is_current(seat))
		return;
	vector_for_each(&seat->entries, entry)
		if (entry->unfinished || entry->failed) {
			oldest = oldest ?: entry;
		} else {
			moved_ns = MAX(moved_ns, entry->end_ns);
			/* The program has got over a failure. */
			oldest = oldest && oldest->failed ? NULL : oldest;
		}
	if (!oldest || (oldest->is_request && !is_in_wait(process)) ||
	    (!oldest->failed && !entry_is_on_gpu(oldest) && is_idle_in(process, seat->comm->lib)))
		return;
	add_block(scene, process,
		  (struct block){
			  .kind = IN_COLLECTIVE,
			  .seat = seat,
			  .lib = seat->comm->lib,
			  .op = oldest->op,
			  .position = seat->is_aligned ? oldest->position : UNKNOWN,
			  .peer = UNKNOWN,
			  .stalled_ns = MAX(MIN(oldest->end_ns, process->until_ns) -
						    MAX(moved_ns, oldest->start_ns),
					    0),
		  });
}

bool actors_are_neighbours(const struct actor *a, const struct actor *b)
{
	const struct suspect *x = &a->suspect, *y = &b->suspect;

	return x->device != y->device && x->device != UNKNOWN && y->device != UNKNOWN &&
	       x->process->job == y->process->job &&
	       strcmp(x->process->who->host, y->process->who->host) == 0;
}

static void find_shared_hosts(struct scene *scene)
{
	struct table firsts = TABLE_OF(uint64_t[2]);

	vector_for_each(&scene->actors, each) {
		const struct ledger_process *process = (*each)->suspect.process;
		uint64_t key[] = { process->job, hash_text(process->who->host) };
		struct actor *first = table_get(&firsts, key);

		if (!first && (*each)->suspect.device != UNKNOWN)
			table_put(&firsts, key, *each);
		else if (first && actors_are_neighbours(first, *each))
			first->shares_its_host = (*each)->shares_its_host = true;
	}
	table_clear(&firsts, NULL);
}

struct scene scene_new(struct ledger *ledger, struct findings *findings, int64_t stuck_after_ns)
{
	struct scene scene = { ledger, findings, stuck_after_ns, .by_place = TABLE_OF(struct place),
			       .mismatches = TABLE_OF(void *) };

	vector_for_each(&ledger->processes, each) {
		const struct ledger_process *process = *each;

		if (process->superseded)
			continue;
		if (!process->has_many_ranks)
			obtain_actor(&scene, (struct place){ process, UNKNOWN });
		vector_for_each(&process->states, state)
			add_state(&scene, process, state);
		add_open_spans(&scene, process);
	}
	vector_for_each(&ledger->comms, comm)
		vector_for_each(&(*comm)->seats, seat) {
			struct actor *actor = obtain_actor(&scene, place_of(*seat));

			actor->suspect.device = MAX(actor->suspect.device, (*seat)->device);
			vector_push(&actor->seats, *seat);
			add_open_entry(&scene, *seat);
		}
	find_shared_hosts(&scene);
	return scene;
}

void scene_free(struct scene *scene)
{
	vector_for_each(&scene->actors, actor) {
		free((*actor)->blocks.items);
		free((*actor)->seats.items);
		free((*actor)->waits.items);
		free((*actor)->awaited_by.items);
	}
	free(scene->actors.items);
	table_clear(&scene->by_place, free);
	table_clear(&scene->mismatches, NULL);
}
