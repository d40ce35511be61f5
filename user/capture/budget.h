/* Keeps each process's cost within its budget, by giving it probes only in windows. */
#ifndef CAPTURE_BUDGET_H
#define CAPTURE_BUDGET_H

#include "capture/targets.h"

struct budget {
	int64_t period_ns; /* windows begin at its multiples, on the wall clock */
	int64_t due_ns;	   /* the next such time for a process that has no probes, or 0 */
	int64_t lead_ns;   /* how long placing the probes has been taking */
};

struct budget budget_new(void);

/* Fails, with the remedy, unless a budget can be held here. */
bool budget_check(const struct targets *targets, struct error *error);

/* Charges what has been spent, tells each tap what it has left, and opens a window if one is due.
 */
void budget_step(struct budget *budget, struct targets *targets);

/* How long the next step can wait. */
int64_t budget_patience_ns(const struct budget *budget);

#endif
