/* Where each rank stood when it was last seen, whether a probe or a reading of memory showed it. */
#ifndef DIAGNOSIS_SCENE_H
#define DIAGNOSIS_SCENE_H

#include "diagnosis/findings.h"

enum block_kind {
	IN_COLLECTIVE,
	IN_TRANSFER,
	IN_CALL, /* nothing shows whom it waits for */
};

/* Something that a rank is in the middle of. What is not known is UNKNOWN or NULL. */
struct block {
	enum block_kind kind;
	struct actor *actor;
	const struct seat *seat;
	const char *lib, *op, *call;
	const struct trace_state *state; /* if it was read from memory */
	int64_t position, peer, stalled_ns;
	bool is_start_up;
	bool is_one_of_several; /* its thread may be waiting for another instead */
	bool may_move;		/* it showed no progress, but would not have shown all */
};

typedef VECTOR(struct wait *) wait_list;

/* A process, or one device's rank in a process that has several. */
struct actor {
	struct suspect suspect; /* by its world rank */
	VECTOR(struct block) blocks;
	VECTOR(const struct seat *) seats;
	int64_t quiet_ns;      /* for how long it had done nothing */
	double until_ns;       /* when it was last seen, on the common clock */
	bool has_moved;	       /* while it was watched, or may have */
	bool is_silent_in_gap; /* it has long shown no activity, but a budget could hide some */
	bool exited, stopped;
	bool shares_its_host; /* with a rank on another GPU, which it reaches with no proxy op */
	bool has_graphs;
	bool has_error, has_lost_peer; /* in one of its communicators */
	bool has_failed;	       /* so its proxy ops may be left over, or missing */

	/* For the graph of waits. */
	wait_list waits, awaited_by;
	bool may_wait_unseen; /* for another GPU of its host, in a collective that is stuck */
	bool is_explained;
	struct finding *named_in;
};

typedef VECTOR(struct actor *) actor_list;

struct scene {
	struct ledger *ledger;
	struct findings *findings;
	int64_t stuck_after_ns;
	actor_list actors;
	struct table by_place;
	struct table mismatches; /* findings, by communicator */
};

struct scene scene_new(struct ledger *ledger, struct findings *findings, int64_t stuck_after_ns);
void scene_free(struct scene *scene);

struct actor *scene_actor(const struct scene *scene, const struct seat *seat);

/* Whether they are ranks of one job on different GPUs of one host. */
bool actors_are_neighbours(const struct actor *a, const struct actor *b);

/* NULL if it is no member. */
const struct seat *actor_seat(const struct actor *actor, const struct ledger_comm *comm);

/* From its process's last reading, or NULL. */
const struct trace_state *seat_state(const struct seat *seat);

/* Whether memory showed all of its proxy ops. */
bool actor_was_read_whole(const struct actor *actor, const char *lib);

/* Whether a call that it was making into the library would have shown. */
bool actor_is_in_view(const struct actor *actor, const char *lib);

/* Ranks come to a halt one after another, so a little less than a hang's time will do. */
static inline bool scene_is_long_quiet(const struct scene *scene, int64_t quiet_ns)
{
	return quiet_ns >= scene->stuck_after_ns / 10 * 9;
}

static inline bool block_is_proxy_op(const struct block *block)
{
	return block->state && block->state->subject == SUBJECT_OP;
}

#endif
