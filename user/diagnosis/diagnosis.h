/* Looks through traces and snapshots for the rank that is stuck, wrong or late. */
#ifndef DIAGNOSIS_DIAGNOSIS_H
#define DIAGNOSIS_DIAGNOSIS_H

#include "diagnosis/activity.h"
#include "diagnosis/findings.h"

#define DEFAULT_STUCK_AFTER_NS (10 * NS_PER_S)

struct diagnosis {
	struct ledger ledger;
	struct activity activity;
	struct findings findings; /* after diagnosis_finish(), worst first */
	int64_t stuck_after_ns;	  /* 0 for a snapshot's own, or else the default */
};

/* `most_entries` is as for a ledger. */
struct diagnosis diagnosis_new(struct selection selection, size_t most_entries);

/* A sink's function. */
void diagnosis_add(void *context, struct event event);

void diagnosis_finish(struct diagnosis *diagnosis);
void diagnosis_free(struct diagnosis *diagnosis);

#endif
