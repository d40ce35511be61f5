/* Findings, kept beyond the diagnosis that made them. */
#ifndef LIVE_NOTICES_H
#define LIVE_NOTICES_H

#include "diagnosis/findings.h"
#include "live/roster.h"

struct notice {
	enum finding_kind kind;
	char *message;
	VECTOR(uint32_t) suspects; /* the numbers of those that are on this node */
	uint32_t witness;	   /* a process of the job, or 0 */
};

typedef VECTOR(struct notice) notice_list;

void notices_add(notice_list *notices, const struct finding *finding);

/* Whether the processes that it is about are still running. */
bool notice_stands(const struct notice *notice, const struct roster *roster);

/* Leaves the list empty and usable. */
void notices_clear(notice_list *notices);

#endif
