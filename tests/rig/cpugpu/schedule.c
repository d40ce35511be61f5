#include "schedule.h"

#include <string.h>

#include "layout.h"
#include "util.h"

enum { COLLECTIVE_CONN, P2P_CONN };

struct piece {
	size_t at, bytes;
};

static struct flow *new_flow(struct channel *channel, struct function function)
{
	struct flow *flow = must(malloc(sizeof(*flow)));

	*flow = (struct flow){
		.protocol = function.protocol,
		.buffer_sizes = AT(channel->comm, comm_buff_sizes),
		.element_bytes = function.element_bytes,
		.float_sum = function.float_sum,
		.next = channel->flows,
	};
	return channel->flows = flow;
}

/* A negative rank means that there is no such neighbour. */
static void connect_rank(struct channel *channel, struct part *part, struct flow *flow,
			 enum direction direction, int rank)
{
	if (rank < 0)
		return;
	void *peer = ((void **)PTR(channel->state, channel_peers))[rank];
	void *conns = direction == RECV ? AT(peer, peer_recv) : AT(peer, peer_send);
	struct traffic *traffic = &part->traffic[part->nlinks++];

	*traffic = (struct traffic){ .peer = rank, .direction = direction };
	flow_connect(flow, NTH(conns, conn, part->algorithm ? COLLECTIVE_CONN : P2P_CONN), traffic);
}

size_t share_pieces(const struct channel *channel, const struct share *share)
{
	bool one_per_rank = share->function.collective == ALL_REDUCE && !share->function.tree;

	return one_per_rank ? GET(channel->comm, comm_nranks) : 1;
}

static size_t round_bytes(const struct share *share, size_t pieces)
{
	return share->lanes * pieces * share->chunk;
}

/* The nth of `pieces` in the round that begins at `round`. It may be empty. */
static struct piece piece_of(const struct share *share, size_t round, size_t n, size_t pieces)
{
	bool short_round = share->end - round < round_bytes(share, pieces);
	size_t bytes = short_round ? share->last_chunk : share->chunk;
	size_t before =
		share->interleaved ? n * share->lanes + share->lane : share->lane * pieces + n;
	size_t at = min_size(round + before * bytes, share->end);

	return (struct piece){ at, min_size(bytes, share->end - at) };
}

/* The first hop of a chain only sends and the last only receives. */
static unsigned hop_directions(int hop, int hops)
{
	return (hop > 0 ? RECV : 0) | (hop < hops - 1 ? SEND : 0);
}

/* Cuts one piece per rank, sums them round the ring, then passes the sums on. */
static void all_reduce_round(struct flow *flow, const struct share *share, size_t round, int nranks,
			     int index)
{
	int hops = 2 * nranks - 1;

	for (int hop = 0; hop < hops; hop++) {
		index = (index ?: nranks) - 1;

		struct piece piece = piece_of(share, round, index, nranks);
		struct move move = {
			.input = hop < nranks ? share->input + piece.at : NULL,
			.output = hop >= nranks - 1 ? share->output + piece.at : NULL,
			.bytes = piece.bytes,
			.directions = hop_directions(hop, hops),
		};

		flow_add_chunk(flow, move);
	}
}

/* `ring` lists the ranks starting from this one. */
static void ring_round(struct flow *flow, const struct share *share, size_t round, int nranks,
		       const int *ring)
{
	enum collective collective = share->function.collective;
	struct piece piece = piece_of(share, round, 0, 1);
	const char *input = share->input + piece.at;
	char *output = share->output + piece.at;
	int root_ahead = 0, last = nranks - 1;

	while (root_ahead < last && ring[root_ahead] != share->root)
		root_ahead++;
	for (int hop = 0; hop < nranks; hop++) {
		struct move move = { .bytes = piece.bytes,
				     .directions = hop_directions(hop, nranks) };
		/* Where a chunk that has made `hop` hops started, and where it will end. */
		int origin = (nranks - hop) % nranks, destination = last - hop;

		if (collective == ALL_GATHER || (collective == BROADCAST && origin == root_ahead)) {
			move.input = hop == 0 ? input : NULL;
			move.output = output +
				      (collective == ALL_GATHER ? ring[origin] * share->total : 0);
		} else if (collective == REDUCE_SCATTER ||
			   (collective == REDUCE && destination == root_ahead)) {
			move.input = input + (collective == REDUCE_SCATTER
						      ? ring[destination] * share->total
						      : 0);
			move.output = hop == last ? output : NULL;
		} else {
			continue;
		}
		flow_add_chunk(flow, move);
	}
}

static void schedule_ring(struct channel *channel, struct part *part, const struct share *share)
{
	enum collective collective = share->function.collective;
	const int *ring = PTR(channel->state, channel_ring_ranks);
	int nranks = GET(channel->comm, comm_nranks),
	    index = GET(channel->state, channel_ring_index);
	bool rooted = collective == BROADCAST || collective == REDUCE;
	size_t stride = round_bytes(share, share_pieces(channel, share));
	struct flow *flow = new_flow(channel, share->function);

	flow->two_slices = flow->protocol == SIMPLE && !rooted;
	connect_rank(channel, part, flow, RECV, ring[nranks - 1]);
	connect_rank(channel, part, flow, SEND, ring[1]);
	for (size_t round = share->begin; round < share->end; round += stride)
		if (collective == ALL_REDUCE)
			all_reduce_round(flow, share, round, nranks, index);
		else
			ring_round(flow, share, round, nranks, ring);
}

/* Sums climb while results descend. At the root the two flows are one. */
static void schedule_tree(struct channel *channel, struct part *part, const struct share *share)
{
	const int *children = AT(channel->state, channel_tree_down);
	int parent = GET(channel->state, channel_tree_up);
	struct flow *up = new_flow(channel, share->function);
	struct flow *down = parent < 0 ? up : new_flow(channel, share->function);

	connect_rank(channel, part, up, SEND, parent);
	connect_rank(channel, part, down, RECV, parent);
	for (int i = 0; i < MAX_LINKS; i++) {
		connect_rank(channel, part, up, RECV, children[i]);
		connect_rank(channel, part, down, SEND, children[i]);
	}
	for (size_t round = share->begin; round < share->end; round += round_bytes(share, 1)) {
		struct piece piece = piece_of(share, round, 0, 1);
		char *output = share->output + piece.at;

		flow_add_chunk(up,
			       (struct move){ share->input + piece.at, up == down ? output : NULL,
					      piece.bytes, RECV | SEND });
		if (up != down)
			flow_add_chunk(down,
				       (struct move){ NULL, output, piece.bytes, RECV | SEND });
	}
}

void schedule_collective(struct channel *channel, const struct share *share)
{
	static const char *const names[COLLECTIVES] = {
		[ALL_GATHER] = "AllGather",	    [BROADCAST] = "Broadcast",
		[ALL_REDUCE] = "AllReduce",	    [REDUCE] = "Reduce",
		[REDUCE_SCATTER] = "ReduceScatter",
	};
	bool laned = share->lanes > 1;
	struct part part = {
		.func = names[share->function.collective],
		.algorithm = share->function.tree ? "TREE" : "RING",
		.protocol = share->function.protocol,
		.rank = share->root,
		.place = { share->input, share->output, share->total,
			   laned ? share->lane : share->begin,
			   laned ? share->lane + 1 : share->end },
		.channel = channel->id,
	};

	if (share->function.tree)
		schedule_tree(channel, account_add(channel->account, part), share);
	else
		schedule_ring(channel, account_add(channel->account, part), share);
}

void schedule_transfer(struct channel *channel, const struct transfer *transfer)
{
	bool sends = transfer->direction == SEND;
	struct part *part = account_add(channel->account, (struct part){
								  .func = sends ? "Send" : "Recv",
								  .protocol = transfer->protocol,
								  .rank = transfer->peer,
								  .place = transfer->place,
								  .channel = channel->id,
							  });

	if (transfer->peer == (int)GET(channel->comm, comm_rank)) {
		if (sends)
			memmove(transfer->own_output, transfer->buffer, transfer->bytes);
		return;
	}

	struct flow *flow = new_flow(channel, (struct function){ .protocol = transfer->protocol });
	size_t at = 0;

	connect_rank(channel, part, flow, transfer->direction, transfer->peer);
	do { /* an empty transfer still takes one step */
		size_t bytes = min_size(transfer->chunk, transfer->bytes - at);
		char *data = transfer->buffer + at;

		flow_add_chunk(flow, sends ? (struct move){ data, NULL, bytes, SEND }
					   : (struct move){ NULL, data, bytes, RECV });
		at += bytes;
	} while (at < transfer->bytes);
}
