#include "schedule.h"

#include <string.h>

#include "layout.h"
#include "util.h"

enum collective {
	ALL_GATHER,
	BROADCAST,
	ALL_GATHER_V,
	ALL_REDUCE,
	REDUCE,
	REDUCE_SCATTER,
	COLLECTIVES
};
enum { COLLECTIVE_CONN, P2P_CONN };
enum { REDUCTIONS = 5, SUM = 0, FLOAT32 = 7 };

/*
 * A device function's row says what it does. After row 0 (send/recv), rows are
 * ordered by collective, reduction, type, algorithm and protocol. The length of
 * the table tells its shapes apart.
 */
static const struct table_shape {
	size_t rows;
	unsigned types, algorithms[COLLECTIVES];
} shapes[] = {
	{ 1514, 10, { 3, 1, 0, 6, 1, 3 } }, /* 2.22 */
	{ 1667, 10, { 4, 1, 0, 6, 1, 4 } }, /* 2.23 */
	{ 1997, 12, { 4, 1, 0, 6, 1, 4 } }, /* 2.24 to 2.28 */
	{ 2000, 12, { 4, 1, 1, 6, 1, 4 } }, /* 2.29 to 2.32 */
}, *shape;

static const int *func_table;
static int nccl_version;

struct function {
	enum collective collective;
	enum protocol protocol;
	size_t element_bytes;
	bool tree, float_sum;
};

/* One channel's share of a collective, in bytes. */
struct share {
	const char *input;
	char *output;
	size_t total, begin, end, chunk;
};

void schedule_init(int version, const int *table, size_t rows)
{
	nccl_version = version;
	func_table = table;
	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++)
		if (shapes[i].rows == rows)
			shape = &shapes[i];
	if (!shape)
		die("NCCL %d has a device function table of unknown shape (%zu rows)", version,
		    rows);
}

static struct function describe(int func_id)
{
	static const uint8_t type_bytes[] = { 1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1 };
	size_t row = 0;

	while (row + 1 < shape->rows && func_table[row + 1] != func_id)
		row++;
	for (enum collective collective = 0; collective < COLLECTIVES; collective++) {
		bool reduces = collective >= ALL_REDUCE;
		size_t per_type = shape->algorithms[collective] * PROTOCOLS;
		size_t rows = reduces ? REDUCTIONS * shape->types * per_type : per_type;

		if (row >= rows) {
			row -= rows;
			continue;
		}
		/* All-reduce lists tree then ring; the others list ring first. */
		size_t algorithm = row % per_type / PROTOCOLS, typed_op = row / per_type;
		if (algorithm > (collective == ALL_REDUCE) || collective == ALL_GATHER_V)
			break;
		return (struct function){
			.collective = collective,
			.protocol = row % PROTOCOLS,
			.element_bytes = reduces ? type_bytes[typed_op % shape->types] : 1,
			.tree = collective == ALL_REDUCE && algorithm == 0,
			.float_sum = typed_op == SUM * shape->types + FLOAT32,
		};
	}
	die("device function %d is neither a ring nor a tree collective", func_id);
}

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
static void connect_rank(struct channel *channel, struct flow *flow, enum direction direction,
			 int rank, int index)
{
	if (rank < 0)
		return;
	void *peer = ((void **)PTR(channel->state, channel_peers))[rank];
	void *conns = direction == RECV ? AT(peer, peer_recv) : AT(peer, peer_send);
	flow_connect(flow, direction, NTH(conns, conn, index));
}

/* The first and last channels have sizes of their own; those between share one. */
static struct share share_of(const struct channel *channel, const void *work,
			     struct function function)
{
	static const size_t grain_bytes[] = { [LL] = 16, [LL128] = LL128_GRAIN, [SIMPLE] = 512 };
	size_t position = channel->id - GET(work, coll_channel_lo);
	size_t last = GET(work, coll_channel_hi) - GET(work, coll_channel_lo);
	size_t lo = GET(work, coll_count_lo) * function.element_bytes;
	size_t mid = GET(work, coll_count_mid) * function.element_bytes;
	size_t hi = GET(work, coll_count_hi) * function.element_bytes;
	size_t begin = position ? lo + (position - 1) * mid : 0;
	size_t grains = !position	   ? GET(work, coll_grains_lo)
			: position == last ? GET(work, coll_grains_hi)
					   : GET(work, coll_grains_mid);

	return (struct share){
		.input = PTR(work, coll_input),
		.output = PTR(work, coll_output),
		.total = lo + (last ? last - 1 : 0) * mid + hi,
		.begin = begin,
		.end = begin + (!position	   ? lo
				: position == last ? hi
						   : mid),
		.chunk = grains * grain_bytes[function.protocol],
	};
}

/* The first hop of a chain only sends and the last only receives. */
static unsigned hop_directions(int hop, int hops)
{
	return (hop > 0 ? RECV : 0) | (hop < hops - 1 ? SEND : 0);
}

/* Each round cuts one piece per rank, sums them round the ring, then passes the sums on. */
static void ring_all_reduce(struct flow *flow, struct share share, int nranks, int index)
{
	int hops = 2 * nranks - 1;

	for (size_t round = share.begin; round < share.end; round += nranks * share.chunk) {
		size_t piece =
			min_size(share.chunk, round_up(div_up(share.end - round, nranks), 16));

		for (int hop = 0; hop < hops; hop++) {
			size_t at =
				min_size(round + (index + hops - hop) % nranks * piece, share.end);

			flow_add_chunk(
				flow,
				(struct move){
					.input = hop < nranks ? share.input + at : NULL,
					.output = hop >= nranks - 1 ? share.output + at : NULL,
					.bytes = min_size(piece, share.end - at),
					.directions = hop_directions(hop, hops),
				});
		}
	}
}

/* `ring` lists the ranks starting from this one. */
static void ring_chunk(struct flow *flow, enum collective collective, struct share share, size_t at,
		       const int *ring, int nranks, int root)
{
	size_t bytes = min_size(share.chunk, share.end - at);
	const char *input = share.input + at;
	char *output = share.output + at;
	int root_ahead = 0, last = nranks - 1;

	while (root_ahead < last && ring[root_ahead] != root)
		root_ahead++;
	for (int hop = 0; hop < nranks; hop++) {
		struct move move = { .bytes = bytes, .directions = hop_directions(hop, nranks) };
		/* The rank where a chunk that has made `hop` hops started, and where it will end.
		 */
		int origin = (nranks - hop) % nranks, destination = last - hop;

		if (collective == ALL_GATHER || (collective == BROADCAST && origin == root_ahead)) {
			move.input = hop == 0 ? input : NULL;
			move.output = output +
				      (collective == ALL_GATHER ? ring[origin] * share.total : 0);
		} else if (collective == REDUCE_SCATTER ||
			   (collective == REDUCE && destination == root_ahead)) {
			move.input = input + (collective == REDUCE_SCATTER
						      ? ring[destination] * share.total
						      : 0);
			move.output = hop == last ? output : NULL;
		} else {
			continue;
		}
		flow_add_chunk(flow, move);
	}
}

static void schedule_ring(struct channel *channel, struct function function, struct share share,
			  int root)
{
	const int *ring = PTR(channel->state, channel_ring_ranks);
	int nranks = GET(channel->comm, comm_nranks);
	bool rooted = function.collective == BROADCAST || function.collective == REDUCE;
	struct flow *flow = new_flow(channel, function);

	flow->two_slices = function.protocol == SIMPLE && !rooted;
	connect_rank(channel, flow, RECV, ring[nranks - 1], COLLECTIVE_CONN);
	connect_rank(channel, flow, SEND, ring[1], COLLECTIVE_CONN);
	if (function.collective == ALL_REDUCE)
		ring_all_reduce(flow, share, nranks, GET(channel->state, channel_ring_index));
	else
		for (size_t at = share.begin; at < share.end; at += share.chunk)
			ring_chunk(flow, function.collective, share, at, ring, nranks, root);
}

/* Sums climb while results descend. At the root the two flows are one. */
static void schedule_tree(struct channel *channel, struct function function, struct share share)
{
	const int *children = AT(channel->state, channel_tree_down);
	int parent = GET(channel->state, channel_tree_up);
	struct flow *up = new_flow(channel, function);
	struct flow *down = parent < 0 ? up : new_flow(channel, function);

	connect_rank(channel, up, SEND, parent, COLLECTIVE_CONN);
	connect_rank(channel, down, RECV, parent, COLLECTIVE_CONN);
	for (int i = 0; i < MAX_LINKS; i++) {
		connect_rank(channel, up, RECV, children[i], COLLECTIVE_CONN);
		connect_rank(channel, down, SEND, children[i], COLLECTIVE_CONN);
	}
	for (size_t at = share.begin; at < share.end; at += share.chunk) {
		size_t bytes = min_size(share.chunk, share.end - at);
		char *output = share.output + at;

		flow_add_chunk(up, (struct move){ share.input + at, up == down ? output : NULL,
						  bytes, RECV | SEND });
		if (up != down)
			flow_add_chunk(down, (struct move){ NULL, output, bytes, RECV | SEND });
	}
}

void schedule_collective(struct channel *channel, const void *work, int func_id)
{
	struct function function = describe(func_id);
	struct share share = share_of(channel, work, function);

	if (function.tree)
		schedule_tree(channel, function, share);
	else
		schedule_ring(channel, function, share, GET(work, coll_root));
}

/* One direction of a send/recv work item. */
struct transfer {
	char *buffer;
	size_t bytes, parts;
	int rank;
	unsigned packed_chunk;
	bool ll;
};

/* Chunk sizes are packed as floats with five exponent and three mantissa bits. */
static size_t unpack_size(unsigned packed)
{
	return packed < 8 ? packed : (size_t)(8 + packed % 8) << (packed / 8 - 1);
}

/* Which part of a transfer this channel carries. Before 2.28 the order is bit-reversed. */
static size_t p2p_part(const struct channel *channel, const void *work)
{
	size_t channels = GET(work, p2p_channels);
	size_t distance = (channel->id - GET(work, p2p_channel_base)) % channels, reversed = 0;

	if (nccl_version >= 22800)
		return distance;
	for (size_t bit = 1; bit < channels; bit *= 2)
		reversed = reversed * 2 + !!(distance & bit);
	return reversed;
}

static void schedule_transfer(struct channel *channel, enum direction direction,
			      struct transfer transfer, size_t part, char *own_output)
{
	if (part >= transfer.parts)
		return;

	size_t part_bytes = round_up(div_up(transfer.bytes, transfer.parts), 4096);
	size_t at = min_size(part * part_bytes, transfer.bytes),
	       end = min_size(at + part_bytes, transfer.bytes);

	if (transfer.rank == (int)GET(channel->comm, comm_rank)) {
		if (direction == SEND)
			memmove(own_output + at, transfer.buffer + at, end - at);
		return;
	}

	struct flow *flow =
		new_flow(channel, (struct function){ .protocol = transfer.ll ? LL : SIMPLE });

	connect_rank(channel, flow, direction, transfer.rank, P2P_CONN);
	do { /* an empty transfer still takes one step */
		size_t bytes = min_size(unpack_size(transfer.packed_chunk), end - at);
		char *data = transfer.buffer + at;

		flow_add_chunk(flow, direction == SEND ? (struct move){ data, NULL, bytes, SEND }
						       : (struct move){ NULL, data, bytes, RECV });
		at += bytes;
	} while (at < end);
}

void schedule_p2p(struct channel *channel, const void *work)
{
	struct transfer send = { PTR(work, p2p_send_addr),  GET(work, p2p_send_bytes),
				 GET(work, p2p_send_parts), GET(work, p2p_send_rank),
				 GET(work, p2p_send_chunk), GET(work, p2p_send_ll) };
	struct transfer recv = { PTR(work, p2p_recv_addr),  GET(work, p2p_recv_bytes),
				 GET(work, p2p_recv_parts), GET(work, p2p_recv_rank),
				 GET(work, p2p_recv_chunk), GET(work, p2p_recv_ll) };
	size_t part = p2p_part(channel, work);

	schedule_transfer(channel, SEND, send, part, recv.buffer);
	schedule_transfer(channel, RECV, recv, part, NULL);
}
