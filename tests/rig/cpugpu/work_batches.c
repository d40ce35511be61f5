/* Work from 2.22: each channel has a chain of batches, which pick work items out of a buffer. */
#include <string.h>
#include <time.h>

#include "kernel.h"
#include "layout.h"
#include "util.h"
#include "work.h"

enum { WORK_P2P, WORK_COLLECTIVE };
enum { STORED_IN_ARGS, STORED_IN_FIFO };

static size_t work_size(const struct block *block)
{
	return block->p2p ? SIZE(p2p) : SIZE(coll);
}

static void *nth_work(struct block *block, size_t n)
{
	return block->works + n * work_size(block);
}

/* Copies out a batch's work items, which may wrap around the end of the work FIFO. */
static void load_works(struct block *block, const void *batch)
{
	const void *args = block->args;
	const char *storage =
		GET(args, args_storage) == STORED_IN_ARGS ? args : PTR(args, args_work_buf);
	uint32_t mask = GET(args, args_work_mask), at = 0;
	size_t size = work_size(block);

	for (uint64_t bits = GET(batch, batch_offset_bits); bits; bits &= bits - 1) {
		if ((block->nworks + 1) * size > sizeof(block->works))
			die("work batch too large");
		char *work = nth_work(block, block->nworks++);

		at = GET(batch, batch_offset_base) + __builtin_ctzll(bits) * size;
		for (size_t i = 0; i < size; i++)
			work[i] = storage[at++ & mask];
	}
	/* Older versions wait for this before they reuse the FIFO. */
	if (HAS(comm_consumed) && GET(args, args_storage) == STORED_IN_FIFO)
		__atomic_store_n((uint32_t *)PTR(block->channel.comm, comm_consumed) +
					 block->channel.id,
				 at, __ATOMIC_RELEASE);
}

static void load_batch(struct block *block)
{
	const void *batch;

	block->nworks = block->scheduled = 0;
	do {
		batch = block->next_batch;
		if (GET(batch, batch_work_type) > WORK_COLLECTIVE)
			die("work type %d is not simulated", (int)GET(batch, batch_work_type));
		block->p2p = GET(batch, batch_work_type) == WORK_P2P;
		block->func_id = GET(batch, batch_func_id);
		load_works(block, batch);
		block->next_batch = GET(batch, batch_next_jump)
					    ? NTH(batch, batch, GET(batch, batch_next_jump))
					    : NULL;
	} while (GET(batch, batch_next_extends));
}

/* Tells the proxy's profiler that the batch has started or completed. */
static void stamp_batch(struct block *block, bool completed)
{
	struct stamp {
		uint64_t counter, nanoseconds;
	};
	struct channel *channel = &block->channel;
	void *table =
		completed ? PTR(channel->comm, comm_completed) : PTR(channel->comm, comm_started);
	uint64_t *counter = AT(channel->state, channel_counter);
	struct timespec now;

	if (!table)
		return;
	clock_gettime(CLOCK_REALTIME, &now);
	if (!HAS(stamps)) /* 2.26 keeps a bare counter for each channel */
		__atomic_store_n((uint64_t *)table + channel->id, *counter + block->nworks,
				 __ATOMIC_RELEASE);
	for (size_t i = 0; HAS(stamps) && i < block->nworks; i++) {
		struct stamp *stamps = NTH(table, stamps, channel->id);
		uint64_t number = *counter + i + 1;
		struct stamp *stamp = &stamps[number % (SIZE(stamps) / sizeof(*stamp))];
		void *work = nth_work(block, i);

		if (!(block->p2p ? GET(work, p2p_profiled) : GET(work, coll_profiled)))
			continue;
		stamp->nanoseconds = now.tv_sec * 1000000000ull + now.tv_nsec;
		__atomic_store_n(&stamp->counter, number, __ATOMIC_RELEASE);
	}
	if (completed)
		*counter += block->nworks;
}

/* The first and last channels have sizes of their own; those between share one. */
static void schedule_share(struct channel *channel, const void *work, struct function function)
{
	static const size_t grain_bytes[] = { [LL] = 16, [LL128] = LL128_GRAIN, [SIMPLE] = 512 };
	size_t position = channel->id - GET(work, coll_channel_lo);
	size_t last = GET(work, coll_channel_hi) - GET(work, coll_channel_lo);
	size_t lo = GET(work, coll_count_lo) * function.element_bytes;
	size_t mid = GET(work, coll_count_mid) * function.element_bytes;
	size_t hi = GET(work, coll_count_hi) * function.element_bytes;
	size_t begin = position ? lo + (position - 1) * mid : 0;
	size_t length = !position ? lo : position == last ? hi : mid;
	size_t grains = !position	   ? GET(work, coll_grains_lo)
			: position == last ? GET(work, coll_grains_hi)
					   : GET(work, coll_grains_mid);
	struct share share = {
		.function = function,
		.input = PTR(work, coll_input),
		.output = PTR(work, coll_output),
		.root = GET(work, coll_root),
		.total = lo + (last ? last - 1 : 0) * mid + hi,
		.begin = begin,
		.end = begin + length,
		.chunk = grains * grain_bytes[function.protocol],
		.lanes = 1,
	};
	size_t pieces = share_pieces(channel, &share);

	share.last_chunk = round_up(div_up(length % (pieces * share.chunk), pieces), 16);
	schedule_collective(channel, &share);
}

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

	if (FROM(2, 28))
		return distance;
	for (size_t bit = 1; bit < channels; bit *= 2)
		reversed = reversed * 2 + !!(distance & bit);
	return reversed;
}

/* A work item holds a send and a receive, either of which may have no parts. */
static void schedule_half(struct channel *channel, const void *work, enum direction direction)
{
#define HALF(name) (direction == SEND ? GET(work, p2p_send_##name) : GET(work, p2p_recv_##name))
	size_t part = p2p_part(channel, work), parts = HALF(parts), total = HALF(bytes);
	char *buffer = (char *)HALF(addr);

	if (part >= parts)
		return;

	size_t part_bytes = round_up(div_up(total, parts), 4096);
	size_t at = min_size(part * part_bytes, total);
	struct transfer transfer = {
		.direction = direction,
		.protocol = HALF(ll) ? LL : SIMPLE,
		.peer = HALF(rank),
		.buffer = buffer + at,
		.bytes = min_size(part_bytes, total - at),
		.chunk = unpack_size(HALF(chunk)),
		.own_output = (char *)PTR(work, p2p_recv_addr) + at,
		.place = { .input = buffer,
			   .bytes = total,
			   .from = total ? part : 0,
			   .to = total ? part + 1 : 0 },
	};
#undef HALF

	schedule_transfer(channel, &transfer);
}

/* A batch's collectives run one after another, its sends and receives all at once. */
static bool schedule_next(struct block *block)
{
	if (block->scheduled == block->nworks) {
		if (block->nworks)
			stamp_batch(block, true);
		if (!block->next_batch)
			return false;
		load_batch(block);
		stamp_batch(block, false);
	}
	if (!block->p2p)
		schedule_share(&block->channel, nth_work(block, block->scheduled++),
			       function_describe(block->func_id));
	for (; block->p2p && block->scheduled < block->nworks; block->scheduled++) {
		schedule_half(&block->channel, nth_work(block, block->scheduled), SEND);
		schedule_half(&block->channel, nth_work(block, block->scheduled), RECV);
	}
	return true;
}

void launch_batches(struct stream *stream, const void *arguments, size_t size)
{
	char *args = memcpy(must(malloc(size)), arguments, size);

	kernel_launch(stream, (struct launch){
				      .comm = PTR(args, args_comm),
				      .channel_mask = GET(args, args_channel_mask),
				      .args = args,
				      .owns_args = true,
				      .first_batches = args + SIZE(args),
				      .batch_bytes = SIZE(batch),
				      .schedule_next = schedule_next,
			      });
}
