/* The GPU's own account of each launch: its work items, and what went through the FIFOs. */
#ifndef CPUGPU_ACCOUNT_H
#define CPUGPU_ACCOUNT_H

#include "flow.h"

/*
 * Where a channel's part lies in its work item, in any unit. Parts belong to the same item if
 * they agree on everything else and one ends where the other begins.
 */
struct place {
	const void *input, *output;
	size_t bytes; /* of the item, or 0 if only its parts add up to that */
	size_t from, to;
};

/* One channel's part of a work item. */
struct part {
	const char *func, *algorithm; /* a transfer has no algorithm */
	enum protocol protocol;
	int rank; /* the root or the peer */
	struct place place;
	unsigned channel;
	struct traffic traffic[2 * (MAX_LINKS + 1)];
	int nlinks;
	bool taken;
	struct part *next;
};

struct account {
	unsigned long launch;
	long long began_ns;
	struct part *first, *last;
};

void account_open(struct account *account, const void *comm, uint64_t channel_mask, bool replay);
void account_begin(struct account *account);
struct part *account_add(struct account *account, struct part part);

/* Writes the work items, if a log was asked for, and frees the parts. */
void account_close(struct account *account, bool aborted);

#endif
