/* Who held up one collective, by how much, and whether its host or its GPU was late. */
#ifndef DIAGNOSIS_ARRIVALS_H
#define DIAGNOSIS_ARRIVALS_H

#include "diagnosis/activity.h"

/* One rank's part. Times are on the common clock, and INFINITY if they are not known. */
struct arrival {
	const struct seat *seat;
	const struct entry *entry;
	const struct task *task; /* or NULL */
	const struct proxy_op *ops;
	size_t op_count;
	double launch_ns, start_ns, end_ns;
	double sent_ns; /* its first send, or the latest that can have been */
	bool sent_is_observed;

	double time_ns; /* when it arrived, in the sense that is being judged */

	/* The verdict. */
	double late_ns; /* by its own doing; 0 unless it is among the last */
	bool is_sure;	/* otherwise it is one of several that can have been */
	bool is_victim; /* late, but only for having waited elsewhere */
};

enum lateness { LATE_CALL, LATE_LAUNCH, LATE_LAUNCH_ALONE, LATE_GPU, LATENESSES };

/* Follows one communicator from collective to collective. */
struct arrivals {
	const struct activity *activity;
	VECTOR(struct arrival) ranks;
	enum lateness kind;
	bool synchronises; /* otherwise some ranks can be many collectives ahead of others */
	double cost_ns;	   /* what the others waited, on average */
	double last_ns;	   /* the last arrival */

	bool has_met;
	bool follows_gap;      /* this collective is some rank's first in a budget's window */
	double met_ns;	       /* when the ranks were last known to be together */
	double last_launch_ns; /* of the previous collective */
	VECTOR(double) values;
	VECTOR(struct arrival *) by_host;
};

/* 0 if the library takes them to be on one host. */
int compare_hosts(const struct seat *a, const struct seat *b);

/* Returns false if the collective allows no verdict. */
bool arrivals_judge(struct arrivals *arrivals, const struct matched *matched);
void arrivals_free(struct arrivals *arrivals);

#endif
