/* Turns a channel's share of one work item into the flows that carry it out. */
#ifndef CPUGPU_SCHEDULE_H
#define CPUGPU_SCHEDULE_H

#include "account.h"
#include "function.h"

struct channel {
	void *comm;  /* ncclKernelComm */
	void *state; /* ncclDevChannel */
	unsigned id;
	struct flow *flows; /* these run concurrently */
	struct account *account;
};

/*
 * A channel's share of a collective, in bytes. It goes through begin..end in rounds, which it
 * may share with other channels, each in a lane of its own. A round has share_pieces() pieces
 * for each lane, of `chunk` bytes, or of `last_chunk` if the round is short.
 */
struct share {
	struct function function;
	const char *input;
	char *output;
	int root;
	size_t total, begin, end, chunk, last_chunk;
	size_t lane, lanes;
	bool interleaved; /* the lanes take turns piece by piece */
};

/* A channel's share of a send or a receive. */
struct transfer {
	enum direction direction;
	enum protocol protocol;
	int peer;
	char *buffer;
	size_t bytes, chunk;
	char *own_output; /* where a rank's send to itself goes */
	struct place place;
};

size_t share_pieces(const struct channel *channel, const struct share *share);

void schedule_collective(struct channel *channel, const struct share *share);
void schedule_transfer(struct channel *channel, const struct transfer *transfer);

#endif
