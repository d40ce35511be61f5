/* Members move between releases, so each is known by its shape and by how it fits its neighbours.
 */
#include "libs/gloo/objects.h"

#include "libs/as_probe.h"
#include "libs/gloo/collectives.h"
/* After the above. */
#include "../bpf/gloo_objects.bpf.h"

#define GROUP_CLASS "N4c10d16ProcessGroupGlooE"
#define BUFFER_CLASS "N4gloo9transport3tcp13UnboundBufferE"
#define TRANSPORT_CLASS "N4gloo9transport3tcp7ContextE"
#define PAIR_CLASS "N4gloo9transport3tcp4PairE"

enum { GROUP_WORDS = 96, SMALL_WORDS = 32, PAIR_WORDS = 128, MOST_WORKERS = 256 };
enum { SHARED_POINTER_BYTES = 2 * WORD, MOST_SLOTS = 16, MOST_PAIRS = 4096 };

/* libstdc++'s containers. */
struct std_vector {
	uint64_t first, end, limit;
};

struct std_deque {
	uint64_t map, map_size;
	struct {
		uint64_t at, first, limit, node;
	} front, back;
};

enum { DEQUE_NODE_BYTES = 512 };

/* These have stood together, in this order, since PyTorch 1.0. */
struct group_core {
	struct std_vector contexts, threads;
	uint8_t is_stopping;
	uint32_t launched;
	struct std_deque queue;
	struct std_vector running;
};

static bool is_a(uint64_t object, const char *class)
{
	return object > UINT16_MAX && object % WORD == 0 &&
	       has_class(object, class, strlen(class) + 1);
}

/* Or 0, if it is not a vector. */
static uint64_t length_of(struct std_vector vector, size_t item_bytes)
{
	uint64_t bytes = vector.end - vector.first;

	return vector.first && vector.first < vector.end && vector.end <= vector.limit &&
			       bytes % item_bytes == 0
		       ? bytes / item_bytes
		       : 0;
}

static bool is_deque(const struct std_deque *deque)
{
	return deque->front.limit - deque->front.first == DEQUE_NODE_BYTES &&
	       deque->front.at - deque->front.first < DEQUE_NODE_BYTES &&
	       deque->back.at - deque->back.first < DEQUE_NODE_BYTES &&
	       (deque->front.node - deque->map) / WORD < deque->map_size;
}

static bool is_core(const struct group_core *core)
{
	uint64_t workers = length_of(core->threads, WORD);
	uint64_t contexts = length_of(core->contexts, SHARED_POINTER_BYTES);

	return workers && workers <= MOST_WORKERS && contexts && contexts <= MOST_WORKERS &&
	       length_of(core->running, WORD) == workers && core->is_stopping <= 1 &&
	       is_deque(&core->queue);
}

static const struct gloo_signature *signature_of(uint64_t work)
{
	char name[GLOO_CLASS_BYTES];

	read_class(name, work);
	return gloo_signature_of_work(name);
}

static void take_core(const struct group_core *core, struct gloo_live_group *group)
{
	const struct std_deque *queue = &core->queue;

	group->launched = core->launched;
	group->contexts = core->contexts.first;
	group->context_count = length_of(core->contexts, SHARED_POINTER_BYTES);
	group->activity = hash_more(core->launched, queue->front.at);
	for (uint64_t at = core->running.first; at < core->running.end; at += WORD)
		group->activity = hash_more(group->activity, PEEK(uint64_t, at));
	if (queue->back.at != queue->front.at && queue->back.at != queue->back.first)
		group->last = signature_of(PEEK(uint64_t, queue->back.at - WORD));
}

bool gloo_read_group(const struct gloo_build *build, const struct memory *memory, uint64_t address,
		     struct gloo_live_group *group)
{
	uint8_t data[GROUP_WORDS * WORD + sizeof(struct group_core)];
	struct gloo_layout layout = build->layout;
	struct group_core core;

	probed_memory = memory;
	if (!is_a(address, GROUP_CLASS))
		return false;
	*group = (struct gloo_live_group){ address, .launched = UNKNOWN };
	read_group(&group->names, &layout, address);
	memory_read(memory, address, data, sizeof(data));
	for (size_t i = 0; group->launched == UNKNOWN && i < GROUP_WORDS; i++) {
		memcpy(&core, data + i * WORD, sizeof(core));
		if (is_core(&core))
			take_core(&core, group);
	}
	return true;
}

bool gloo_has_context(const struct memory *memory, const struct gloo_live_group *group,
		      uint64_t context)
{
	for (size_t i = 0; context && i < group->context_count; i++)
		if (memory_word(memory, group->contexts + i * SHARED_POINTER_BYTES) == context)
			return true;
	return false;
}

struct gloo_call_record gloo_read_call(const struct gloo_build *build, const struct memory *memory,
				       enum gloo_collective collective, uint64_t options)
{
	struct gloo_call_record record = { .header.kind = collective, .buffer_bytes = -1 };
	uint64_t buffer_at = build->layout.buffer_at[collective];

	probed_memory = memory;

	uint64_t buffer = PEEK(uint64_t, options + buffer_at),
		 rank = PEEK(uint64_t, options) + build->layout.rank_at;

	if (buffer_at)
		record.buffer_bytes = buffer_bytes(
			collective == GLOO_ALLREDUCE ? PEEK(uint64_t, buffer) : buffer);
	memory_read(memory, options, record.options, sizeof(record.options));
	memory_read(memory, rank, &record.member, sizeof(record.member));
	record.base = memory_half_word(memory, rank + sizeof(record.member));
	return record;
}

static uint64_t transport_of(uint64_t object)
{
	for (size_t i = 0; i < SMALL_WORDS; i++)
		if (is_a(PEEK(uint64_t, object + i * WORD), TRANSPORT_CLASS))
			return PEEK(uint64_t, object + i * WORD);
	return 0;
}

/* A pair keeps its waiting buffers in hash tables of queues, by slot. A transfer's is its tag. */
static int64_t slot_in_pair(uint64_t pair, uint64_t buffer)
{
	uint64_t words[PAIR_WORDS], entry[DEQUE_NODE_BYTES / WORD];
	struct {
		uint64_t next, slot;
		struct std_deque queue;
	} node;

	memory_read(probed_memory, pair, words, sizeof(words));
	for (size_t i = 0; i < PAIR_WORDS; i++) {
		node.next = words[i];
		for (size_t hops = 0; hops < MOST_SLOTS && node.next > UINT16_MAX; hops++) {
			if (!memory_read(probed_memory, node.next, &node, sizeof(node)) ||
			    !is_deque(&node.queue))
				break;

			uint64_t from = node.queue.front.at;
			uint64_t until = node.queue.front.node == node.queue.back.node
						 ? node.queue.back.at
						 : node.queue.front.limit;
			size_t count = until - from <= sizeof(entry) ? (until - from) / WORD : 0;

			memory_read(probed_memory, from, entry, count * WORD);
			while (count--)
				if (entry[count] == buffer && node.slot <= INT32_MAX)
					return node.slot;
		}
	}
	return UNKNOWN;
}

static void find_peer(uint64_t transport, uint64_t nranks, uint64_t buffer,
		      struct gloo_transfer *transfer)
{
	struct std_vector pairs;

	for (size_t i = 0; nranks <= MOST_PAIRS && i < SMALL_WORDS; i++) {
		memory_read(probed_memory, transport + i * WORD, &pairs, sizeof(pairs));
		if (length_of(pairs, WORD) != nranks)
			continue;
		for (size_t peer = 0; transfer->tag == UNKNOWN && peer < nranks; peer++) {
			uint64_t pair = PEEK(uint64_t, pairs.first + peer * WORD);

			transfer->tag =
				is_a(pair, PAIR_CLASS) ? slot_in_pair(pair, buffer) : UNKNOWN;
			transfer->peer = transfer->tag == UNKNOWN ? UNKNOWN : (int64_t)peer;
		}
		return;
	}
}

bool gloo_read_transfer(const struct memory *memory, const struct gloo_live_group *group,
			uint64_t address, struct gloo_transfer *transfer)
{
	probed_memory = memory;

	uint64_t transport = is_a(address, BUFFER_CLASS) ? transport_of(address) : 0;

	for (size_t i = 0; transport && i < group->context_count; i++) {
		if (transport_of(PEEK(uint64_t, group->contexts + i * SHARED_POINTER_BYTES)) !=
		    transport)
			continue;
		*transfer = (struct gloo_transfer){ UNKNOWN, UNKNOWN,
						    MAX(buffer_bytes(address), UNKNOWN) };
		find_peer(transport, group->names.member.nranks, address, transfer);
		return true;
	}
	return false;
}
