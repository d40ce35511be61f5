/*
 * What every rank did in each communicator, and how each process was last seen, from any number of
 * traces. Times are those of their own trace; ledger_time() puts them on one clock.
 */
#ifndef ANALYSIS_LEDGER_H
#define ANALYSIS_LEDGER_H

#include "analysis/members.h"
#include "analysis/selection.h"
#include "model/lexicon.h"

struct ledger_trace {
	uint32_t clock;
	int64_t epoch_ns, length_ns;
	int64_t stuck_after_ns; /* how long a snapshot's job was to be watched, or 0 */
	bool started, ended, lossy, has_budget;

	/* Add these to its times: the offset, and the drift times the time. */
	double offset_ns, drift;
	double error_ns; /* of the result; UNKNOWN if it rests on the hosts' wall clocks alone */
	const struct ledger_trace *reference; /* whose clock that error is against, or NULL */

	struct clock_correction earlier; /* by the merge that it was read from */
};

/* A span that had not ended when its process was last seen. */
struct open_span {
	enum span_category category;
	char name[CALL_NAME_BYTES];
	const char *lib, *op; /* from ledger_word() */
	int64_t start_ns, rank, peer;
	uint64_t comm;
	bool has_comm, is_request, has_parent;
};

/* A process within one trace. */
struct ledger_process {
	uint32_t number;
	struct ledger_trace *trace;
	const struct known_process *who; /* never NULL after ledger_finish() */
	uint64_t job;
	int world_size;

	int64_t from_ns, until_ns; /* in which it was observed */
	int64_t active_ns;	   /* its last call, launch or completion, or UNKNOWN */
	int64_t probed_from_ns, probed_until_ns; /* in which all its probes were live, or UNKNOWN */
	VECTOR(int64_t) windows_ns;		 /* when each began */
	int64_t resumed_ns; /* the end of the last gap that a budget left, or UNKNOWN */
	bool exited;
	bool has_many_ranks; /* of one communicator, each on a device of its own */
	bool superseded;     /* another trace saw it later */
	VECTOR(const char *) libs;
	VECTOR(struct open_span) open;
	VECTOR(struct trace_state) states; /* of each library's last reading */
	char *last_warning;
	int64_t warned_ns;

	bool has_proxy_ops;
	VECTOR(int64_t) receivers; /* the ids of the tasks that had a proxy op to receive with */
};

/* One rank's part in a collective. What was not observed is UNKNOWN or NULL. */
struct entry {
	int64_t position; /* its `seq` or its `index` */
	int64_t id;	  /* of its span */
	int64_t launch_ns, start_ns, end_ns, wait_ns;
	int64_t bytes;
	const char *op, *dtype, *algo, *timing; /* from ledger_word() */
	int32_t root;
	bool unfinished : 1, partial : 1, failed : 1;
	bool has_seq : 1;
	bool follows_gap : 1; /* what the rank did since its last was not all seen */
	bool is_request : 1;  /* it ends when the program gets round to asking */
	bool uneven : 1;      /* ranks may rightly pass different sizes */
	bool only_sent : 1;   /* its end is that of sending, which needs no receiver */
};

/* A communicator's count of launches, read from memory. */
struct count_reading {
	int64_t time_ns, launched, stalled_ns;
};

/* A rank of a communicator. */
struct seat {
	struct ledger_comm *comm;
	int rank, device, node;
	struct ledger_process *process; /* whose entries these are */
	struct ledger_process *latest;	/* the same one, in the trace that saw it last */
	VECTOR(struct entry) entries;	/* by position */
	VECTOR(struct count_reading) counts;
	int64_t least_lead, most_lead; /* of its spans' `uploaded` over their `index` */
	bool has_lead;

	/* Its positions are those of every other aligned seat; if `has_seq`, they are `seq`. */
	bool is_aligned, has_seq;
};

struct ledger_comm {
	uint64_t id;
	const char *lib;
	int nranks;
	VECTOR(struct seat *) seats; /* those that were traced, by rank */
	bool is_world;		     /* it has all of its job, and ranks are world ranks */
	bool is_selected;	     /* by --comm */
	bool is_ambiguous;	     /* two processes claim one rank, so it has no seats */
};

struct ledger {
	/* These hold after ledger_finish(). Each is in an order that does not depend on the
	 * events'. */
	VECTOR(struct ledger_trace *) traces;
	VECTOR(struct ledger_process *) processes;
	VECTOR(struct ledger_comm *) comms;
	struct members members;
	bool forgot; /* older entries, to keep within `most_entries` */

	struct selection selection;
	size_t most_entries; /* for each seat */
	struct table by_clock, by_number, by_id, seats;
	struct lexicon words;
};

/* With a `most_entries` of SIZE_MAX, memory grows by about 100 bytes for each collective. */
struct ledger ledger_new(struct selection selection, size_t most_entries);

/* A sink's function. */
void ledger_add(void *context, struct event event);

void ledger_finish(struct ledger *ledger);

/*
 * After ledger_finish(): lines up the seats that have only `index`, and then the traces' clocks.
 * Whatever the evidence leaves open stays as it was.
 */
void ledger_align(struct ledger *ledger);

/* For ledger_align(). Sets each trace's offset, drift and error from the aligned seats. */
void ledger_fit_clocks(struct ledger *ledger);

void ledger_free(struct ledger *ledger);

/* Equal words have the same address. NULL for NULL or "". */
const char *ledger_word(struct ledger *ledger, const char *word);

static inline double ledger_time(const struct ledger_trace *trace, int64_t time_ns)
{
	return time_ns + trace->offset_ns + trace->drift * time_ns;
}

/* How far off a difference between two traces' times can be, or UNKNOWN. */
static inline double ledger_error_ns(const struct ledger_trace *a, const struct ledger_trace *b)
{
	return a == b					      ? 0
	       : a->reference && a->reference == b->reference ? a->error_ns + b->error_ns
							      : UNKNOWN;
}

/* These return NULL if there is none. */
struct ledger_comm *ledger_comm(const struct ledger *ledger, uint64_t id);
struct seat *comm_seat(const struct ledger_comm *comm, int64_t rank);
struct entry *seat_entry(const struct seat *seat, int64_t position);

/* Whether it has entries, and no gap since the last of them can hide more. */
static inline bool seat_is_current(const struct seat *seat)
{
	return seat->entries.count && (seat->process->resumed_ns == UNKNOWN ||
				       seat->entries.items[seat->entries.count - 1].launch_ns >=
					       seat->process->resumed_ns);
}

static inline bool entry_is_on_gpu(const struct entry *entry)
{
	return entry->timing && strcmp(entry->timing, TIMING_GPU) == 0;
}

/* Nobody ends it before everybody has launched it. */
bool op_needs_everyone(const char *op);
bool entry_synchronises(const struct entry *entry);

/*
 * Of one that synchronises: no rank's closes before any rank's has opened, at `start_ns`. A launch
 * alone opens nothing, since NCCL's is seen after its kernel is on its way.
 */
bool entry_opens(const struct entry *entry);
bool entry_closes(const struct entry *entry);

/* Nothing that was observed of them says that they are different calls. */
bool entries_agree(const struct entry *a, const struct entry *b);

struct part {
	const struct seat *seat;
	const struct entry *entry;
};

/* One collective, on each aligned seat that has it. */
struct matched {
	int64_t position;
	VECTOR(struct part) parts; /* by rank */
};

/* Visits a communicator's collectives in order, until `visit` returns false. */
void comm_match(const struct ledger_comm *comm,
		bool (*visit)(void *context, const struct matched *matched), void *context);

#endif
