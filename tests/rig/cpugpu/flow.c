#include "flow.h"

#include <string.h>

#include "layout.h"
#include "util.h"

#define load(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define store(p, v) __atomic_store_n(p, v, __ATOMIC_RELEASE)

/* LL and LL128 send cells: some payload, then a flag that holds the step number plus one. */
static const struct cell_format {
	size_t size, payload, granule;
} cell_formats[] = {
	[LL] = { 8, 4, 8 },
	[LL128] = { 128, 120, LL128_GRAIN },
};

static size_t cell_count(const struct cell_format *cell, size_t bytes)
{
	return round_up(bytes, cell->granule) / cell->payload;
}

static unsigned steps_per_move(const struct flow *flow)
{
	return flow->two_slices ? 2 : 1;
}

void flow_connect(struct flow *flow, void *conn, struct traffic *traffic)
{
	enum direction direction = traffic->direction;
	struct link *link =
		direction == RECV ? &flow->recv[flow->nrecv++] : &flow->send[flow->nsend++];

	*link = (struct link){
		.head = PTR(conn, conn_head),
		.tail = PTR(conn, conn_tail),
		.step = AT(conn, conn_step),
		.buffer = ((char **)AT(conn, conn_buffs))[flow->protocol],
		.slot_bytes = flow->protocol == SIMPLE && HAS(conn_step_size)
				      ? GET(conn, conn_step_size)
				      : (size_t)flow->buffer_sizes[flow->protocol] / FIFO_SLOTS,
		.traffic = traffic,
		.slots = PTR(conn, conn_slots),
		.sizes = PTR(conn, conn_sizes),
		.offsets = PTR(conn, conn_offsets),
	};
	traffic->proxied = link->slots || link->sizes;
	if (!link->buffer)
		die("a kernel uses a connection that was never set up");
	if (flow->protocol != SIMPLE)
		return;
	/* Both ends start on a chunk boundary; the receiver frees the slots it skips. */
	*link->step = round_up(*link->step, flow->two_slices ? 4 : 1);
	if (direction == RECV)
		store(link->head, *link->step);
}

static void add_move(struct flow *flow, struct move chunk, size_t offset, size_t bytes)
{
	if (flow->nmoves == flow->capacity) {
		flow->capacity = max_size(8, 2 * flow->capacity);
		flow->moves = must(reallocarray(flow->moves, flow->capacity, sizeof(struct move)));
	}
	flow->moves[flow->nmoves++] = (struct move){
		chunk.input ? chunk.input + offset : NULL,
		chunk.output ? chunk.output + offset : NULL,
		bytes,
		chunk.directions,
	};
}

void flow_add_chunk(struct flow *flow, struct move chunk)
{
	size_t first = chunk.bytes;

	if (flow->two_slices) {
		/* Half each, except that a small chunk goes in the first slice alone. */
		size_t full_slice = 2 * flow->buffer_sizes[SIMPLE] / FIFO_SLOTS;
		size_t half = round_up(chunk.bytes, 32 * flow->element_bytes) / 2;

		first = min_size(chunk.bytes, max_size(half, full_slice / 32));
	}
	add_move(flow, chunk, 0, first);
	if (flow->two_slices)
		add_move(flow, chunk, first, chunk.bytes - first);
}

static void *slot_state(const struct link *link)
{
	return link->slots ? NTH(link->slots, slot, *link->step % FIFO_SLOTS) : NULL;
}

static char *slot_data(const struct flow *flow, const struct link *link)
{
	enum { PROXY_PICKS_OFFSET = 1 };
	void *slot = slot_state(link);

	if (flow->protocol == SIMPLE && slot && GET(slot, slot_mode) == PROXY_PICKS_OFFSET)
		return link->buffer + GET(slot, slot_offset);
	if (flow->protocol == SIMPLE && link->offsets)
		return link->buffer + link->offsets[*link->step % FIFO_SLOTS];
	return link->buffer + *link->step % FIFO_SLOTS * link->slot_bytes;
}

static bool can_send(const struct flow *flow, const struct link *link)
{
	return load(link->head) + FIFO_SLOTS >= *link->step + steps_per_move(flow);
}

static bool can_recv(const struct flow *flow, const struct link *link, size_t bytes)
{
	if (flow->protocol == SIMPLE)
		return load(link->tail) >= *link->step + steps_per_move(flow);

	const struct cell_format *cell = &cell_formats[flow->protocol];
	const char *flags = slot_data(flow, link) + cell->payload;

	for (size_t i = cell_count(cell, bytes); i--;)
		if (load((const uint32_t *)(flags + i * cell->size)) != (uint32_t)(*link->step + 1))
			return false;
	return true;
}

/* Returns the payload of the current slot, unpacked into `spare` if need be. */
static const char *read_slot(const struct flow *flow, const struct link *link, size_t bytes,
			     char *spare)
{
	const char *data = slot_data(flow, link);

	if (flow->protocol == SIMPLE)
		return data;

	const struct cell_format *cell = &cell_formats[flow->protocol];

	for (size_t at = 0; at < bytes; at += cell->payload, data += cell->size)
		memcpy(spare + at, data, min_size(cell->payload, bytes - at));
	return spare;
}

static void write_slot(const struct flow *flow, const struct link *link, const char *payload,
		       size_t bytes)
{
	char *data = slot_data(flow, link);

	if (flow->protocol == SIMPLE) {
		memcpy(data, payload, bytes);
		return;
	}

	const struct cell_format *cell = &cell_formats[flow->protocol];
	size_t cells = cell_count(cell, bytes);

	for (size_t i = 0, at = 0; i < cells; i++, at += cell->payload, data += cell->size) {
		if (at < bytes)
			memcpy(data, payload + at, min_size(cell->payload, bytes - at));
		if (flow->protocol == LL)
			store((uint32_t *)(data + cell->payload), *link->step + 1);
		else
			store((uint64_t *)(data + cell->payload), *link->step + 1);
	}
}

static size_t wire_size(const struct flow *flow, size_t bytes)
{
	if (flow->protocol == SIMPLE)
		return bytes;

	const struct cell_format *cell = &cell_formats[flow->protocol];

	return cell_count(cell, bytes) * cell->size;
}

/* Returns the link's new step. */
static uint64_t pass_slot(const struct flow *flow, struct link *link, size_t bytes)
{
	link->traffic->steps += steps_per_move(flow);
	link->traffic->slices++;
	link->traffic->bytes += bytes;
	link->traffic->wire_bytes += wire_size(flow, bytes);
	return *link->step += steps_per_move(flow);
}

static void send_slot(const struct flow *flow, struct link *link, const char *payload, size_t bytes)
{
	write_slot(flow, link, payload, bytes);
	if (link->slots)
		store((size_t *)AT(slot_state(link), slot_size), wire_size(flow, bytes));
	if (link->sizes)
		store(&link->sizes[*link->step % FIFO_SLOTS], wire_size(flow, bytes));
	pass_slot(flow, link, bytes);
	if (flow->protocol != LL)
		store(link->tail, *link->step);
}

static char *scratch(size_t bytes)
{
	static __thread char *memory;
	static __thread size_t size;

	if (bytes >= size)
		memory = must(realloc(memory, size = bytes + 1));
	return memory;
}

static void add_floats(float *sum, const float *a, const float *b, size_t count)
{
	for (size_t i = 0; i < count; i++)
		sum[i] = a[i] + b[i];
}

bool flow_advance(struct flow *flow)
{
	const struct move *move = &flow->moves[flow->done];
	int nrecv = move->directions & RECV ? flow->nrecv : 0;
	int nsend = move->directions & SEND ? flow->nsend : 0;

	for (int i = 0; i < nsend; i++)
		if (!can_send(flow, &flow->send[i]))
			return false;
	for (int i = 0; i < nrecv; i++)
		if (!can_recv(flow, &flow->recv[i], move->bytes))
			return false;

	char *sum = scratch(2 * move->bytes), *spare = sum + move->bytes;
	const char *result = move->input;

	for (int i = 0; i < nrecv; i++) {
		const char *received = read_slot(flow, &flow->recv[i], move->bytes, spare);

		if (!result) {
			result = received;
		} else if (flow->float_sum) {
			add_floats((float *)sum, (const float *)result, (const float *)received,
				   move->bytes / sizeof(float));
			result = sum;
		}
	}
	for (int i = 0; i < nsend; i++)
		send_slot(flow, &flow->send[i], result, move->bytes);
	if (move->output)
		memmove(move->output, result, move->bytes);
	for (int i = 0; i < nrecv; i++)
		store(flow->recv[i].head, pass_slot(flow, &flow->recv[i], move->bytes));
	flow->done++;
	return true;
}

void flow_free(struct flow *flow)
{
	free(flow->moves);
	free(flow);
}
