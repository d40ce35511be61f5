/*
 * Stands in for NCCL's kernel: one block per channel, each walking a list of work
 * batches. The stream's thread runs all the blocks in turn until they finish.
 */
#include "kernel.h"

#include <sched.h>

#include "capture.h"
#include "layout.h"
#include "util.h"

struct kernel {
	struct launch launch;
	struct account account;
};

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

static void run_kernel(void *argument)
{
	struct kernel *kernel = argument;
	const struct launch *launch = &kernel->launch;
	const uint32_t *abort_flag = PTR(launch->comm, comm_abort_flag);
	uint64_t mask = launch->channel_mask;
	int nblocks = __builtin_popcountll(mask), running = nblocks;
	struct block *blocks = must(calloc(nblocks, sizeof(*blocks)));
	bool aborted = false;

	account_begin(&kernel->account);
	for (int i = 0; i < nblocks; i++, mask &= mask - 1) {
		unsigned id = __builtin_ctzll(mask);

		blocks[i].channel = (struct channel){
			.comm = launch->comm,
			.state = NTH(PTR(launch->comm, comm_channels), channel, id),
			.id = id,
			.account = &kernel->account,
		};
		blocks[i].args = launch->args;
		blocks[i].next_batch =
			(const char *)launch->first_batches + i * launch->batch_bytes;
	}
	for (unsigned idle_rounds = 0; running;) {
		bool progressed = false;

		aborted = __atomic_load_n(abort_flag, __ATOMIC_ACQUIRE);
		for (struct block *block = blocks; block < blocks + nblocks; block++) {
			if (block->channel.flows) {
				progressed |= advance_flows(&block->channel.flows, aborted);
			} else if (!block->finished) {
				block->finished = !launch->schedule_next(block);
				running -= block->finished;
				progressed = true;
			}
		}
		if (progressed)
			idle_rounds = 0;
		else
			back_off(idle_rounds++);
	}
	account_close(&kernel->account, aborted);
	if (launch->owns_args)
		free(launch->args);
	free(blocks);
	free(kernel);
}

static void enqueue(struct stream *stream, struct launch launch, bool replay)
{
	struct kernel *kernel = must(malloc(sizeof(*kernel)));

	kernel->launch = launch;
	account_open(&kernel->account, launch.comm, launch.channel_mask, replay);
	stream_submit(stream, run_kernel, kernel);
}

static void enqueue_replay(struct stream *stream, void *launch)
{
	enqueue(stream, *(struct launch *)launch, true);
}

void kernel_launch(struct stream *stream, struct launch launch)
{
	struct capture *capture = capture_of(stream);

	if (!capture) {
		enqueue(stream, launch, false);
		return;
	}
	if (launch.owns_args)
		graph_on_destroy(capture->graph, free, launch.args);
	launch.owns_args = false;
	capture_append(capture,
		       (struct action){ ON_DEVICE, enqueue_replay,
					graph_keep(capture->graph, &launch, sizeof(launch)) });
}
