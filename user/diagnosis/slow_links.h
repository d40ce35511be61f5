/* Links and channels that are well behind their siblings. See docs/slow.md. */
#ifndef DIAGNOSIS_SLOW_LINKS_H
#define DIAGNOSIS_SLOW_LINKS_H

#include "diagnosis/activity.h"
#include "diagnosis/findings.h"

void find_slow_links(struct ledger *ledger, const struct activity *activity,
		     struct findings *findings);

#endif
