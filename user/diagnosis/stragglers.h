/* Ranks that hold the others up again and again. See docs/slow.md. */
#ifndef DIAGNOSIS_STRAGGLERS_H
#define DIAGNOSIS_STRAGGLERS_H

#include "diagnosis/activity.h"
#include "diagnosis/findings.h"

void find_stragglers(struct ledger *ledger, const struct activity *activity,
		     struct findings *findings);

#endif
