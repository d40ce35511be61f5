/*
 * Stands in for NCCL's kernel: one block per channel, each walking a list of work
 * batches. The stream's thread runs all the blocks in turn until they finish.
 */
#include "kernel.h"

#include <sched.h>
#include <string.h>
#include <time.h>

#include "layout.h"
#include "schedule.h"
#include "util.h"

enum { WORK_P2P, WORK_COLLECTIVE };
enum { STORED_IN_ARGS, STORED_IN_FIFO };
enum { BATCH_BYTES = 4096 };

struct block {
	struct channel channel;
	void *next_batch; /* NULL after the last */
	bool finished;

	/* The batch being run. */
	bool p2p;
	int func_id;
	size_t nworks, scheduled;
	char works[BATCH_BYTES];
};

static size_t work_size(const struct block *block)
{
	return block->p2p ? SIZE(p2p) : SIZE(coll);
}
static void *nth_work(struct block *block, size_t n)
{
	return block->works + n * work_size(block);
}

/* Copies out a batch's work items, which may wrap around the end of the work FIFO. */
static void load_works(struct block *block, const void *args, const void *batch)
{
	const char *storage =
		GET(args, args_storage) == STORED_IN_ARGS ? args : PTR(args, args_work_buf);
	uint32_t mask = GET(args, args_work_mask), at = 0;
	size_t size = work_size(block);

	for (uint64_t bits = GET(batch, batch_offset_bits); bits; bits &= bits - 1) {
		if ((block->nworks + 1) * size > BATCH_BYTES)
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

static void load_batch(struct block *block, const void *args)
{
	void *batch;

	block->nworks = block->scheduled = 0;
	do {
		batch = block->next_batch;
		if (GET(batch, batch_work_type) > WORK_COLLECTIVE)
			die("work type %d is not simulated", (int)GET(batch, batch_work_type));
		block->p2p = GET(batch, batch_work_type) == WORK_P2P;
		block->func_id = GET(batch, batch_func_id);
		load_works(block, args, batch);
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

/* A batch's collectives run one after another, its sends and receives all at once. */
static void schedule_next(struct block *block, const void *args)
{
	if (block->scheduled == block->nworks) {
		if (block->nworks)
			stamp_batch(block, true);
		block->finished = !block->next_batch;
		if (block->finished)
			return;
		load_batch(block, args);
		stamp_batch(block, false);
	}
	if (block->p2p)
		while (block->scheduled < block->nworks)
			schedule_p2p(&block->channel, nth_work(block, block->scheduled++));
	else
		schedule_collective(&block->channel, nth_work(block, block->scheduled++),
				    block->func_id);
}

/* Advances each flow by at most one move and drops those that are over. */
static bool advance_flows(struct flow **list, bool aborted)
{
	bool progressed = false;

	for (struct flow *flow; (flow = *list);) {
		if (aborted || flow->done == flow->nmoves) {
			*list = flow->next;
			flow_free(flow);
			progressed = true;
		} else {
			progressed |= flow_advance(flow);
			list = &flow->next;
		}
	}
	return progressed;
}

/* A GPU would spin, but here the proxy threads need the cores. */
static void back_off(unsigned idle_rounds)
{
	if (idle_rounds < 16)
		sched_yield();
	else
		usleep(idle_rounds < 1000 ? 20 : 1000);
}

static void run_kernel(void *args)
{
	void *comm = PTR(args, args_comm);
	const uint32_t *abort_flag = PTR(comm, comm_abort_flag);
	uint64_t mask = GET(args, args_channel_mask);
	int nblocks = __builtin_popcountll(mask), running = nblocks;
	struct block *blocks = must(calloc(nblocks, sizeof(*blocks)));

	for (int i = 0; i < nblocks; i++, mask &= mask - 1) {
		unsigned id = __builtin_ctzll(mask);

		blocks[i].channel =
			(struct channel){ comm, NTH(PTR(comm, comm_channels), channel, id), id,
					  NULL };
		blocks[i].next_batch = NTH((char *)args + SIZE(args), batch, i);
	}
	for (unsigned idle_rounds = 0; running;) {
		bool aborted = __atomic_load_n(abort_flag, __ATOMIC_ACQUIRE), progressed = false;

		for (struct block *block = blocks; block < blocks + nblocks; block++) {
			if (block->channel.flows) {
				progressed |= advance_flows(&block->channel.flows, aborted);
			} else if (!block->finished) {
				schedule_next(block, args);
				running -= block->finished;
				progressed = true;
			}
		}
		if (progressed)
			idle_rounds = 0;
		else
			back_off(idle_rounds++);
	}
	free(blocks);
	free(args);
}

void kernel_launch(struct stream *stream, const void *arguments, size_t size)
{
	stream_submit(stream, run_kernel, memcpy(must(malloc(size)), arguments, size));
}
