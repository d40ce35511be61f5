/* Finds the late GPU of a collective from its proxy ops, and sets each rank's verdict. */
#ifndef DIAGNOSIS_LATE_GPUS_H
#define DIAGNOSIS_LATE_GPUS_H

#include "diagnosis/lateness.h"

/* Returns how late the last GPU was. `ready_ns` is when a punctual one began. */
double judge_gpus(struct arrivals *arrivals, bool is_ring, double *ready_ns);

/* For a broadcast or a reduce. */
void judge_relays(struct arrivals *arrivals);

#endif
