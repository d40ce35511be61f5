/* What each process sent to and received from each peer, by channel. */
#ifndef ANALYSIS_FLOWS_H
#define ANALYSIS_FLOWS_H

#include "analysis/members.h"
#include "analysis/selection.h"

/* A send or a receive with proxy ops is in two flows: once as a task, and once as its ops. */
enum flow_source { FLOW_TASKS, FLOW_TASKS_WITH_OPS, FLOW_OPS_OF_TASKS, FLOW_OPS_OF_COLLECTIVES };

struct flow_key {
	char lib[WORD_BYTES];
	uint64_t comm;
	uint32_t process;
	int32_t peer, channel; /* the channel of a task is UNKNOWN */
	uint8_t source;
	bool outgoing, one_sided, has_comm;
};

struct flow_figures {
	uint64_t count, unsized, estimated;
	long double bytes;

	/* Of those that were seen whole and have a size: */
	long double timed_bytes, time_ns;
	long double wait_ns; /* within that time */
	uint64_t waits;	     /* how many showed theirs */

	/* Summed over steps, which run side by side: */
	uint64_t steps;
	long double gpu_wait_ns, network_wait_ns;
};

struct flow {
	struct flow_key key;
	struct flow_figures figures;
	struct label here, there;
	bool peer_is_traced;
};

struct flow_op {
	int64_t id, task, bytes, time_ns;
	int64_t start_ns;
	uint32_t process;
	int32_t peer, channel;
	bool sends;
};

struct flows {
	/* After flows_finish(): */
	VECTOR(struct flow) rows;
	uint64_t strays;       /* transfers and proxy ops whose peer is not known */
	uint64_t unattributed; /* collectives with no proxy op, so with no peers to show */

	const struct selection *selection;
	struct table by_key, tasks, waits;
	VECTOR(struct flow_op) ops;
};

/* A proxy op's peer is local to its task's communicator, so memory grows with both. */
struct flows flows_new(const struct selection *selection);
void flows_add(struct flows *flows, const struct span *span);
void flows_finish(struct flows *flows, struct members *members);
void flows_free(struct flows *flows);

void flow_figures_add(struct flow_figures *sum, const struct flow_figures *more);

#endif
