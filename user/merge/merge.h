/*
 * Puts traces on one timeline. Their events are copied as text, so that lanes, other tools' events
 * and keys that this commbpf does not know all survive:
 *
 *   intake.c, profile.c   read each file into the ledger, and its text into a temporary file
 *   survey.c              reads that for the pids and ids in use, and for what is selected
 *   timeline.c            turns the ledger's clocks into new times, and numbers the processes
 *   rewrite.c             reads it again, and writes each event with its new times and numbers
 */
#ifndef MERGE_MERGE_H
#define MERGE_MERGE_H

#include "analysis/ledger.h"
#include "formats/json_copy.h"

/* A time t becomes to_ns + (t - from_ns) * rate. */
struct retiming {
	long double from_ns, to_ns, rate;
};

/* A capture, which has one clock. A merged file holds several. */
struct input {
	size_t number;
	const struct ledger_trace *trace;
	struct trace_start start;
	struct trace_end end; /* with no reason if it was cut short */
	char reason[WORD_BYTES];
	struct retiming retiming;
	struct clock_correction correction; /* in the result, with this merge's and any earlier */
};

enum profile_basis { BY_HOST_CLOCK, BY_COLLECTIVES, BY_WALL_CLOCKS };

struct profiled_call {
	int64_t start_ns;
	const char *op; /* from ledger_word() */
};

struct profiled_span {
	uint64_t pid, tid;
	int64_t start_ns, end_ns;
	size_t order;
};

/* A trace of torch.profiler's. What it does not say is UNKNOWN or "". */
struct profile {
	const char *path;
	int64_t rank, pid;
	bool is_rank_given, is_read, is_cut_short;
	char host[256];
	long double base_ns; /* adding it to a time gives the wall clock's */
	int64_t first_ns, last_ns;
	VECTOR(struct profiled_call) calls;
	VECTOR(struct profiled_span) spans;
	uint8_t *lanes; /* for each span in the file's order: 0, or which further one it moves to */

	/* Once it is placed: */
	const struct ledger_process *process; /* or NULL */
	enum profile_basis basis;
	bool is_apart; /* it does not overlap that process's capture */
	struct retiming retiming;
};

/* One stored trace or profile, which is one array in the temporary file. */
struct source {
	struct profile *profile; /* or NULL */
	uint32_t clock;		 /* of a trace */
	int64_t least_id, most_id, id_shift;
};

/* What a `pid` of a source stands for. */
struct owner {
	size_t source;
	char name[32];			      /* that pid, which a profile can give as text */
	uint32_t number;		      /* its new pid, or 0 if it is left out */
	const struct ledger_process *process; /* NULL if it is no traced process */
	bool is_profiled;		      /* its events are torch.profiler's, */
	const struct ledger_process *beside;  /* and about this process, if that is known */
	bool has_events;		      /* other than names */
	int64_t first_ns;
	size_t order; /* of first appearance */
};

struct merge {
	struct selection selection;
	struct ledger ledger;
	FILE *scratch;
	struct json_copy copy;

	struct table inputs_by_clock, owners_by_pid;
	VECTOR(struct input *) inputs; /* after merge_plan(), in the order of their ranks */
	VECTOR(struct source) sources;
	VECTOR(struct owner *) owners;
	VECTOR(struct profile *) profiles;
	struct table kept; /* by source and id: what a selection must know of other spans */
	int64_t epoch_ns;  /* of the result, or 0 */
};

/* The merge must not move after this, and is to be freed whatever it returns. */
bool merge_read(struct merge *merge, char *const *paths, size_t count, struct selection selection,
		struct error *error);

/* After merge_read(). `rank` may be UNKNOWN. */
bool merge_read_profile(struct merge *merge, const char *path, int64_t rank, struct error *error);

/* After all is read. Whatever is wrong with the input shows here, before any output. */
bool merge_plan(struct merge *merge, struct error *error);

/* A failure of `out` shows in its error flag. */
bool merge_write(struct merge *merge, FILE *out, struct error *error);

/* Each host's clock, each profile's place, and what the result lacks. */
void merge_print(const struct merge *merge, FILE *out);

void merge_free(struct merge *merge);

#endif
