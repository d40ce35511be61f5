#include "libs/nccl/active.h"

#include <string.h>

enum { MOST_BATCHES = 4096, MOST_SUBS = 128, MOST_OPS = 16384, WINDOW_BYTES = 1024 };

/* NCCL has had these values since 2.18. Macros leave no DWARF. */
enum { STATE_READY = 1, STATE_PROGRESS };
enum { TRANSPORT_NET = 2, TRANSPORT_COLLNET };
enum { PROTO_LL, SLOTS = 8, LL_LINE_BYTES = 16 };

uint32_t nccl_member(const struct memory *memory, uint64_t base, uint32_t offset, size_t bytes)
{
	uint32_t value = 0;

	return base && offset != NCCL_ABSENT && memory_read(memory, base + offset, &value, bytes)
		       ? value
		       : NCCL_ABSENT;
}

uint64_t nccl_word(const struct memory *memory, uint64_t base, uint32_t offset)
{
	return base && offset != NCCL_ABSENT ? memory_word(memory, base + offset) : 0;
}

/* Part of a struct, taken in one read so that its members belong together. */
struct window {
	uint32_t from, bytes;
	uint8_t data[WINDOW_BYTES];
};

static bool open_window(struct window *window, const struct memory *memory, uint64_t base,
			uint32_t from, uint32_t until)
{
	window->from = from;
	window->bytes = until - from;
	return window->bytes <= WINDOW_BYTES &&
	       memory_read(memory, base + from, window->data, window->bytes);
}

static uint64_t take(const struct window *window, uint32_t offset, size_t bytes)
{
	uint64_t into = (uint64_t)offset - window->from, value = 0;

	if (into > window->bytes || window->bytes - into < bytes)
		return NCCL_ABSENT;
	memcpy(&value, window->data + into, bytes);
	return value;
}

static bool open_batch(struct window *window, const struct nccl_layout *at,
		       const struct memory *memory, uint64_t batch)
{
	return open_window(window, memory, batch, at->batch_count,
			   MAX(at->batch_next, at->args_waiter) + sizeof(uint64_t));
}

static struct nccl_active_op describe_batch(const struct nccl_layout *at,
					    const struct window *batch)
{
	return (struct nccl_active_op){
		.number = take(batch, at->args_number, 8),
		.waiter = take(batch, at->args_waiter, 8),
		.slice_steps = take(batch, at->args_slice_steps, 4),
		.chunk_size = take(batch, at->args_chunk_size, 4),
		.func = take(batch, at->batch_func, 1),
		.pattern = take(batch, at->batch_pattern, 1),
		.dtype = take(batch, at->batch_dtype, 1),
		.proto = take(batch, at->batch_proto, 1),
		.started = take(batch, at->batch_state, 4) == STATE_PROGRESS,
	};
}

static void take_counters(const struct nccl_layout *at, const struct window *sub,
			  struct nccl_active_op *op)
{
	op->posted = take(sub, at->sub_posted, 4);
	op->received = take(sub, at->sub_received, 4);
	op->transmitted = take(sub, at->sub_transmitted, 4);
	op->done = take(sub, at->sub_done, 4);
}

bool nccl_read_counters(const struct nccl_layout *at, const struct memory *memory,
			struct nccl_active_op *op)
{
	struct window sub;

	if (!open_window(&sub, memory, op->sub, at->sub_posted, at->sub_done + sizeof(uint32_t)))
		return false;
	take_counters(at, &sub, op);
	return op->received != NCCL_ABSENT && op->transmitted != NCCL_ABSENT;
}

static bool describe_sub(const struct nccl_layout *at, const struct memory *memory,
			 struct nccl_active_op *op)
{
	struct window sub;

	if (!open_window(&sub, memory, op->sub, 0, MIN(at->sub_size, WINDOW_BYTES)))
		return false;
	op->connection = take(&sub, at->sub_connection, 8);
	op->channel = take(&sub, at->sub_channel, 4);
	op->steps = take(&sub, at->sub_steps, 4);
	op->rank = take(&sub, at->sub_rank, 4);
	op->peer = take(&sub, at->sub_peer, 4);
	/* Until the start, these are an earlier op's. */
	if (op->started) {
		op->base = take(&sub, at->sub_base, 8);
		take_counters(at, &sub, op);
	}
	return true;
}

/* Moves `address` on to the next batch. */
static bool add_batch(const struct nccl_layout *at, const struct memory *memory, uint64_t *address,
		      nccl_active_list *ops)
{
	struct window batch;

	if (!open_batch(&batch, at, memory, *address))
		return false;

	struct nccl_active_op op = describe_batch(at, &batch);
	uint64_t count = take(&batch, at->batch_count, 4), before = ops->count;
	bool read = count <= MOST_SUBS &&
		    (op.started || take(&batch, at->batch_state, 4) == STATE_READY);

	for (size_t i = 0; read && i < count; i++) {
		op.sub = *address + at->args_subs + i * at->sub_size;
		read = describe_sub(at, memory, &op);
		vector_push(ops, op);
	}
	/* The proxy uses a batch again as soon as it is over. */
	if (!read || nccl_word(memory, *address, at->args_number) != op.number) {
		ops->count = before;
		return false;
	}
	*address = take(&batch, at->batch_next, 8);
	return true;
}

bool nccl_list_active(const struct nccl_layout *at, const struct memory *memory, uint64_t proxy,
		      nccl_active_list *ops)
{
	size_t before = ops->count;
	uint64_t batch;

	if (at->proxy_active == NCCL_ABSENT ||
	    !memory_read(memory, proxy + at->proxy_active, &batch, sizeof(batch)))
		return false;
	for (size_t i = 0; batch; i++) {
		/* A list so long is a loop, and its ops would be there many times. */
		if (i == MOST_BATCHES || ops->count > MOST_OPS) {
			ops->count = before;
			return false;
		}
		if (!add_batch(at, memory, &batch, ops))
			return false;
	}
	return true;
}

struct nccl_link nccl_link_of(const struct nccl_layout *at, const struct memory *memory,
			      const struct nccl_active_op *op)
{
	uint32_t transport = nccl_member(memory, op->connection, at->link_transport, 4);
	struct nccl_link link = {
		.kind = transport > TRANSPORT_COLLNET ? NCCL_LINK_PROFILER : NCCL_LINK_OTHER,
		.sends = nccl_member(memory, op->connection, at->link_sends, 4),
		.rank = NCCL_ABSENT,
		.peer = NCCL_ABSENT,
	};

	if (transport != TRANSPORT_NET)
		return link;
	link.kind = NCCL_LINK_NET;
	link.resources = nccl_word(memory, op->connection, at->link_net);
	link.peer = nccl_member(memory, link.resources,
				link.sends ? at->sender_peer : at->receiver_peer, 4);
	if (link.sends)
		link.rank = nccl_member(memory, link.resources, at->sender_rank, 4);
	return link;
}

/* With LL, the GPU gives the size first and the data later. Each line ends in the step's number. */
static bool has_last_line(const struct nccl_layout *at, const struct memory *memory,
			  uint64_t resources, uint64_t step, uint32_t bytes)
{
	uint64_t slot_bytes = nccl_member(memory, resources, at->sender_buffer_sizes, 4) / SLOTS;
	uint64_t slot =
		nccl_word(memory, resources, at->sender_buffers) + step % SLOTS * slot_bytes;

	return !bytes || memory_half_word(memory, slot + roundup((uint64_t)bytes, LL_LINE_BYTES) -
							  sizeof(uint32_t)) == (uint32_t)(step + 1);
}

/* A send that is not under way lacks either the GPU's data or the receiver's leave. */
static const char *what_holds_send(const struct nccl_layout *at, const struct memory *memory,
				   const struct nccl_active_op *op, uint64_t resources)
{
	uint64_t fifo = nccl_word(memory, resources, at->sender_fifo);
	uint64_t step = op->base + op->transmitted;
	int32_t bytes;

	if (!fifo || at->fifo_sizes == NCCL_ABSENT ||
	    !memory_read(memory, fifo + at->fifo_sizes + step % SLOTS * at->fifo_slot_size, &bytes,
			 sizeof(bytes)))
		return NULL;
	return bytes >= 0 && (op->proto == PROTO_LL
				      ? has_last_line(at, memory, resources, step, bytes)
				      : nccl_word(memory, fifo, at->fifo_tail) > step)
		       ? WAITS_FOR_PEER
		       : WAITS_FOR_GPU;
}

const char *nccl_waits_for(const struct nccl_layout *at, const struct memory *memory,
			   const struct nccl_active_op *op, const struct nccl_link *link)
{
	if (link->kind != NCCL_LINK_NET)
		return NULL;
	if (op->done < op->transmitted)
		return link->sends ? WAITS_FOR_NETWORK : WAITS_FOR_GPU;
	if (link->sends)
		return op->transmitted < op->posted
			       ? what_holds_send(at, memory, op, link->resources)
			       : NULL;
	if (op->transmitted < op->received)
		return WAITS_FOR_FLUSH;
	return op->received < op->posted ? WAITS_FOR_PEER : NULL;
}
