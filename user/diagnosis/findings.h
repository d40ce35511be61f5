/* What a diagnosis has found, and what kept it from finding more. */
#ifndef DIAGNOSIS_FINDINGS_H
#define DIAGNOSIS_FINDINGS_H

#include "analysis/ledger.h"
#include "analysis/ranks.h"

/* Worst first. */
enum finding_kind {
	FOUND_MISMATCH,
	FOUND_DEADLOCK,
	FOUND_EXITED,
	FOUND_HANG,
	FOUND_STRAGGLER,
	FOUND_SLOW_LINK,
	FINDING_KINDS
};

struct suspect {
	const struct ledger_process *process;
	int rank, device; /* or UNKNOWN */
};

typedef VECTOR(struct suspect) suspect_list;

/* A figure for programs, under a key of its own. */
struct figure {
	const char *key;
	double value;
	const char *word; /* in place of the value, unless it is NULL */
};

/* What does not apply is UNKNOWN or NULL. */
struct finding {
	enum finding_kind kind;
	const struct ledger_comm *comm;
	const char *lib, *op;
	int64_t seq, channel, peer, stalled_ns;
	double cost_ns; /* orders the findings of a kind */

	/* The culprits, or the fewest candidates that hold them. With no `comm`, world ranks. */
	rank_list ranks;
	suspect_list suspects; /* those of them that were traced */

	char *message; /* one sentence or two, from text_format() */
	VECTOR(char *) evidence;
	VECTOR(struct figure) figures;
};

struct findings {
	VECTOR(struct finding *) list;
	VECTOR(char *) notes;
	const char *doubt; /* the note on a wait that may be a hang, or NULL */
	bool is_blind;	   /* something could be wrong that the input cannot show */
	VECTOR(char *) phrases;
};

struct finding *finding_new(struct findings *findings, enum finding_kind kind,
			    const struct ledger_comm *comm);

/* The seat must be of the finding's communicator. */
void finding_blame(struct finding *finding, const struct seat *seat);

/* For one whose `ranks` are settled: makes suspects of those that were traced. */
void finding_blame_ranks(struct finding *finding);

PRINTF_LIKE(2) void finding_explain(struct finding *finding, const char *format, ...);

/* Returns the note, or NULL if there are too many. */
PRINTF_LIKE(2) const char *findings_note(struct findings *findings, const char *format, ...);

void findings_sort(struct findings *findings);
void findings_free(struct findings *findings);

/* Parts of sentences. They last as long as the findings. */

PRINTF_LIKE(2) const char *phrase(struct findings *findings, const char *format, ...);

/* "rank 3" or "ranks 0-2,5". */
const char *phrase_names(struct findings *findings, const suspect_list *suspects);

/* "rank 3 (node7, pid 4121, GPU 3)", or "ranks 0-2,5 (on 2 hosts)", in world ranks. */
const char *phrase_suspects(struct findings *findings, const suspect_list *suspects);
const char *phrase_seat(struct findings *findings, const struct seat *seat);

/* "rank 3" or "ranks 0-2,5", in world ranks if all are known, of these ranks of a communicator. */
const char *phrase_ranks(struct findings *findings, const struct ledger_comm *comm,
			 rank_list *ranks);

/* "nccl communicator ecdc (ranks 0-7)", with its name in place of the digits if it has one. */
const char *phrase_comm(struct findings *findings, struct ledger *ledger,
			const struct ledger_comm *comm);

#endif
