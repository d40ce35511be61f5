/* What a ledger leaves out and lateness needs: proxy ops, transfers, and time spent in a library.
 */
#ifndef DIAGNOSIS_ACTIVITY_H
#define DIAGNOSIS_ACTIVITY_H

#include "analysis/ledger.h"

/* Healthy ranks and links differ by less than this. */
#define LEAST_DELAY_NS (10.0 * NS_PER_MS)

/* A proxy op that was seen from start to end. */
struct proxy_op {
	int64_t task;
	int64_t start_ns, end_ns;
	int64_t still_ns, moved_ns; /* its first data moved between these */
	float stall_ns;		    /* or 0 */
	int32_t peer, steps;
	uint16_t channel, stall_step;
	bool sends;
	bool has_wait; /* those two are close together, or the first is late already */
};

/* When its first data moved; without `has_wait`, the latest that can have been. */
static inline int64_t op_onset(const struct proxy_op *op)
{
	return op->has_wait ? op->still_ns : op->moved_ns;
}

/* How long its first data lay there before the GPU took it, if that is known. */
static inline double op_first_stall_ns(const struct proxy_op *op)
{
	return op->sends || op->stall_step ? 0 : op->stall_ns;
}

/* A collective, a transfer, or a call that can block. */
struct task {
	int64_t id;
	uint64_t comm;
	int64_t launch_ns, start_ns, end_ns;
	int64_t sent_ns;    /* as op_onset(), for the first of its sends; or INT64_MAX */
	int32_t rank, peer; /* or UNKNOWN */
	uint32_t first_op, op_count;
	uint8_t size_class;
	bool is_p2p : 1, sends : 1, is_ring : 1;
	bool halves_chunks : 1; /* a chunk takes two steps */
	bool is_message : 1;	/* a whole call that does nothing but send or receive it */
	bool sent_is_observed : 1;
	bool is_grouped : 1; /* launched together with another */
	bool is_launch : 1;  /* its end was not seen */
	bool relays : 1;     /* it may have nothing to send before it has received */
};

/* Time that a task adds to that of the tasks launched before it. */
struct stretch {
	int64_t launch_ns, from_ns, until_ns;
	double earlier_ns; /* the sum of those before */
};

typedef struct {
	VECTOR(struct stretch);
	size_t latest; /* that was looked up */
} stretch_list;

struct process_activity {
	uint32_t number;
	VECTOR(struct task) tasks;   /* by id */
	VECTOR(struct proxy_op) ops; /* by task */
	int64_t forgot_until_ns;
	size_t next_task; /* after the last that was looked up */
};

struct activity {
	struct selection selection;
	size_t most_tasks, most_ops; /* for each process */
	struct table processes, stretches;
};

/* About 60 bytes for each task and op. `most_entries` is as for a ledger. */
struct activity activity_new(struct selection selection, size_t most_entries);
void activity_add(struct activity *activity, const struct span *span);
void activity_finish(struct activity *activity, const struct ledger *ledger);
void activity_free(struct activity *activity);

/* These return NULL if there is none. */
struct process_activity *activity_of(const struct activity *activity, const struct seat *seat);
struct task *activity_task(struct process_activity *process, int64_t id);
const struct seat *task_seat(const struct ledger *ledger, const struct process_activity *process,
			     const struct task *task);

/* How much of an interval the rank spent in tasks that it had launched before `launch_ns`. */
double activity_busy_ns(const struct activity *activity, const struct seat *seat, int64_t launch_ns,
			double from_ns, double until_ns);

/* How far apart two ranks' clocks may be after ledger_time(). INFINITY if that is not known. */
double clocks_doubt_ns(const struct seat *a, const struct seat *b);

#endif
