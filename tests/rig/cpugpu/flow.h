/*
 * The GPU's side of NCCL's FIFO protocol. A flow is what one group of GPU threads
 * does for one work item on one channel: a list of moves, taken strictly in order.
 */
#ifndef CPUGPU_FLOW_H
#define CPUGPU_FLOW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum protocol { LL, LL128, SIMPLE, PROTOCOLS };
enum direction { RECV = 1, SEND = 2 };
enum { FIFO_SLOTS = 8, MAX_LINKS = 3, LL128_GRAIN = 1920 };

/* What has gone through one end of a connection for one work item. */
struct traffic {
	int peer;
	enum direction direction;
	bool proxied;
	size_t steps, slices, bytes, wire_bytes;
};

/* One end of a connection. The producer advances tail, the consumer head. */
struct link {
	uint64_t *head, *tail, *step;
	char *buffer;
	size_t slot_bytes;
	struct traffic *traffic;

	/* Shared with the proxy; NULL without one. */
	void *slots;	      /* ncclConnFifo[], from 2.20 */
	int *sizes, *offsets; /* up to 2.19 */
};

/* Combines `input` with whatever is received; stores to `output` and sends. */
struct move {
	const char *input;
	char *output;
	size_t bytes;
	unsigned directions;
};

struct flow {
	enum protocol protocol;
	const int *buffer_sizes; /* by protocol */
	size_t element_bytes;
	bool float_sum;	 /* the only reduction that is computed */
	bool two_slices; /* a chunk travels as two slices of two steps each */

	struct link recv[MAX_LINKS], send[MAX_LINKS];
	int nrecv, nsend;
	struct move *moves;
	size_t nmoves, capacity, done;
	struct flow *next;
};

/* Adds an ncclConnInfo as a source or a destination, as `traffic` says, and counts into that. */
void flow_connect(struct flow *flow, void *conn, struct traffic *traffic);
void flow_add_chunk(struct flow *flow, struct move chunk);

/* Takes the next move if every peer is ready for it; never blocks. */
bool flow_advance(struct flow *flow);
void flow_free(struct flow *flow);

#endif
