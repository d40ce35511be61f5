/* Who waits for whom. */
#ifndef DIAGNOSIS_WAITS_H
#define DIAGNOSIS_WAITS_H

#include "diagnosis/scene.h"

/* What is known of a wait's targets. The surest comes first. */
enum wait_kind {
	FOR_MISSING, /* each of them has not arrived */
	FOR_SOME,    /* one of them at least has not */
	FOR_ANYONE,  /* they are the rest of the job */
	FOR_DATA,    /* all have arrived, and they are where the data stops */
};

enum obstacle { NO_OBSTACLE, UNWANTED_DATA, STARVED_LINK, FULL_GPU, DRY_GPU };

/* Some ranks, held up by one collective, one transfer, or calls that name no peer. */
struct wait {
	enum wait_kind kind;
	const struct ledger_comm *comm; /* or NULL */
	const struct block *block;	/* the most telling of the waiters', or NULL */
	const char *lib, *op;
	int64_t seq; /* or UNKNOWN */
	int64_t stalled_ns;
	double until_ns;
	bool may_move;	     /* as for a block */
	bool goes_on;	     /* some of them are at later collectives */
	bool was_found_late; /* its ranks have been stuck for longer than it was watched */
	bool has_counts;     /* its targets are known by how many they have launched */

	actor_list waiters, targets;
	rank_list untraced;	 /* of the communicator; they could be targets too */
	const char *obstruction; /* of FOR_DATA, as a clause; NULL if nothing shows it */
	enum obstacle obstacle;
	bool may_hide_ranks; /* it is on a host of several ranks */
	bool has_begun;	     /* some GPU has run its kernel */

	bool is_explained;
	enum { UNVISITED, ON_PATH, VISITED } visit;
};

/* Also links the actors to them. The surest and widest come first. */
wait_list waits_of(struct scene *scene);

void waits_free(wait_list *waits);

#endif
