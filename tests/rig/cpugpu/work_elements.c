/* Work up to 2.21: each channel has a chain of ncclWork, each a batch of elements. */
#include <string.h>

#include "kernel.h"
#include "layout.h"
#include "util.h"
#include "work.h"

enum { WORK_COLLECTIVE = 1, WORK_P2P = 2 };
enum { WARP = 32 };

static void *nth_element(struct block *block, size_t n)
{
	return block->p2p ? NTH(AT(block->works, work_transfers), transfer, n)
			  : NTH(AT(block->works, work_elements), element, n);
}

static void load_work(struct block *block)
{
	const void *work = memcpy(block->works, block->next_batch, SIZE(work));
	int type = GET(work, work_type);

	if (type != WORK_COLLECTIVE && type != WORK_P2P)
		die("work type %d is not simulated", type);
	block->p2p = type == WORK_P2P;
	block->func_id = GET(work, work_func_id);
	block->scheduled = 0;
	block->nworks = block->p2p ? SIZE(work_transfers) / SIZE(transfer) : 0;
	while (!block->p2p && block->nworks < SIZE(work_elements) / SIZE(element) &&
	       GET(nth_element(block, block->nworks), element_used))
		block->nworks++;

	if (!GET(work, work_is_last)) {
		block->next_batch =
			NTH(block->args, work, (ptrdiff_t)(int32_t)GET(work, work_next));
		return;
	}
	block->next_batch = NULL;
	/* The host waits for this before it reuses the FIFO. */
	if (GET(work, work_in_fifo))
		__atomic_store_n((uint32_t *)PTR(block->channel.state, channel_work_done),
				 GET(work, work_acks), __ATOMIC_RELEASE);
}

static size_t step_payload(const struct channel *channel, enum protocol protocol)
{
	size_t slot = ((const int *)AT(channel->comm, comm_buff_sizes))[protocol] / FIFO_SLOTS;

	return protocol == LL ? slot / 2 : protocol == LL128 ? slot / 16 * 15 : slot;
}

/* A short round is cut into multiples of what the block's threads move in one go. */
static size_t granule(struct function function, size_t threads)
{
	bool rooted = function.collective == BROADCAST || function.collective == REDUCE;
	size_t ll128_elements = threads * (LL128_GRAIN / WARP / function.element_bytes);

	if (function.protocol == LL)
		return threads * 8;
	if (function.protocol == SIMPLE)
		return function.tree ? (threads - 2 * WARP) * 64 : (threads - WARP) * 8;
	return ll128_elements / (function.tree ? 8 : rooted ? 1 : 2) * function.element_bytes;
}

/* Up to 2.19 the channels are lanes, and the kernel works out most chunk sizes for itself. */
static void cut_into_lanes(const struct channel *channel, struct share *share, const void *element)
{
	struct function function = share->function;
	bool all_reduce = function.collective == ALL_REDUCE;
	bool four_steps = function.protocol == SIMPLE && function.collective != BROADCAST &&
			  function.collective != REDUCE;
	size_t from_host = GET(element, element_host_chunk) * function.element_bytes;
	size_t unit = granule(function, GET(element, element_warps) * WARP);

	share->end = share->total;
	share->lane = GET(element, element_lane);
	share->lanes = GET(element, element_lanes);
	share->interleaved = function.protocol != SIMPLE;
	share->chunk = function.tree && function.protocol != LL
			       ? from_host
			       : step_payload(channel, function.protocol) * (four_steps ? 4 : 1);

	size_t pieces = share->lanes * share_pieces(channel, share);
	size_t rest = share->total % (pieces * share->chunk);
	size_t even = round_up(div_up(rest, pieces), unit);

	if (function.tree)
		share->last_chunk = rest == share->total ? even : share->chunk;
	else if (function.protocol == LL && !all_reduce)
		share->last_chunk = from_host;
	else
		share->last_chunk = min_size(even, share->chunk);
}

/* From 2.20 the host gives each channel a range. */
static void take_range(const struct channel *channel, struct share *share, const void *element)
{
	size_t width = share->function.element_bytes;

	share->lanes = 1;
	share->begin = GET(element, element_offset) * width;
	share->end = share->begin + GET(element, element_length) * width;
	share->chunk = GET(element, element_chunk) * width;
	share->last_chunk = share_pieces(channel, share) > 1
				    ? GET(element, element_last_chunk) * width
				    : share->chunk;
}

static void schedule_element(struct block *block, const void *element)
{
	struct function function = function_describe(block->func_id);
	struct share share = {
		.function = function,
		.input = PTR(element, element_input),
		.output = PTR(element, element_output),
		.root = GET(element, element_root),
		.total = GET(element, element_count) * function.element_bytes,
	};

	if (HAS(element_offset))
		take_range(&block->channel, &share, element);
	else
		cut_into_lanes(&block->channel, &share, element);
	schedule_collective(&block->channel, &share);
}

static char *transfer_buffer(const void *element)
{
	return (char *)(GET(element, transfer_buffer_high) << 32 |
			GET(element, transfer_buffer_low));
}

/* Receives and sends alternate. A rank's send to itself follows the matching receive. */
static void schedule_p2p_element(struct block *block, size_t n)
{
	const void *element = nth_element(block, n);
	bool nobody = GET(element, transfer_peer) >> (layout.transfer_peer.bits - 1);
	struct transfer transfer = {
		.direction = n % 2 ? SEND : RECV,
		.protocol = GET(element, transfer_protocol),
		.peer = GET(element, transfer_peer),
		.buffer = transfer_buffer(element),
		.bytes = GET(element, transfer_bytes_high) << 32 | GET(element, transfer_bytes_low),
		.chunk = GET(element, transfer_chunk),
		.own_output = n % 2 ? transfer_buffer(nth_element(block, n - 1)) : NULL,
	};

	if (!GET(element, transfer_used) || nobody)
		return;
	if (transfer.protocol == LL)
		transfer.chunk /= 2;
	/* The host has cut up the call, and only their addresses tie the parts together. */
	transfer.place.from = (size_t)transfer.buffer;
	transfer.place.to = transfer.place.from + transfer.bytes;
	schedule_transfer(&block->channel, &transfer);
}

static bool schedule_next(struct block *block)
{
	if (block->scheduled == block->nworks) {
		if (!block->next_batch)
			return false;
		load_work(block);
	}
	if (block->p2p)
		while (block->scheduled < block->nworks)
			schedule_p2p_element(block, block->scheduled++);
	else
		schedule_element(block, nth_element(block, block->scheduled++));
	return true;
}

void launch_elements(struct stream *stream, void *comm, uint64_t channel_mask, void *head)
{
	kernel_launch(stream, (struct launch){
				      .comm = comm,
				      .channel_mask = channel_mask,
				      .args = head,
				      .first_batches = head,
				      .batch_bytes = SIZE(work),
				      .schedule_next = schedule_next,
			      });
}
