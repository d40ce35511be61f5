#include "libs/nccl/census.h"

#include <string.h>

#include "libs/nccl/active.h"

#define COMM_MAGIC UINT64_C(0x0280028002800280)

enum { MOST_COMMS = 1024, MOST_RANKS = 1 << 24, ALIGNMENT = 16, LONGEST_LOOKAHEAD = 1 << 16 };

/* A search goes on from one reading to the next, and its result serves until something changes. */
struct search {
	uint64_t cursor, circumstances;
	bool is_finished;
	size_t count;
	uint64_t found[MOST_COMMS];
};

static bool has_magic(const struct memory *memory, uint64_t comm, uint32_t offset)
{
	return offset == NCCL_ABSENT || nccl_word(memory, comm, offset) == COMM_MAGIC;
}

bool nccl_is_comm(const struct nccl_layout *at, const struct memory *memory, uint64_t address)
{
	if (address % ALIGNMENT || !has_magic(memory, address, at->comm_magic))
		return false;

	uint32_t rank = nccl_member(memory, address, at->comm_rank, 4);
	uint32_t nranks = nccl_member(memory, address, at->comm_nranks, 4);

	if (rank >= nranks || nranks > MOST_RANKS ||
	    !has_magic(memory, address, at->comm_end_magic))
		return false;

	uint64_t shared = nccl_word(memory, address, at->comm_shared);
	uint64_t maker = nccl_word(memory, shared, at->shared_maker);
	uint64_t proxy = nccl_word(memory, address, at->comm_proxy);
	uint64_t top_ranks = nccl_word(memory, address, at->comm_top_ranks);

	if (at->comm_magic == NCCL_ABSENT &&
	    (!maker || nccl_word(memory, maker, at->comm_shared) != shared))
		return false;
	/* This is what bears out a layout from the table. It holds once the start-up is over. */
	return at->trust == NCCL_TRUSTED || !proxy ||
	       nccl_member(memory, address, at->comm_init_result, 4) ||
	       nccl_member(memory, proxy, at->proxy_rank, 4) ==
		       nccl_member(memory, top_ranks, rank * sizeof(rank), 4);
}

void nccl_add_comm(address_list *comms, uint64_t address)
{
	vector_for_each(comms, known)
		if (*known == address)
			return;
	if (comms->count < MOST_COMMS)
		vector_push(comms, address);
}

static const struct nccl_build *build_of(const struct reading *reading)
{
	return (const struct nccl_build *)reading->files->build;
}

/* Returns false if there is none, as with NCCL_RAS_ENABLE=0. */
static bool read_list(struct reading *reading, address_list *comms)
{
	const struct nccl_build *build = build_of(reading);
	const struct memory *memory = &reading->memory;
	uint64_t base = reading->files->code_base;

	if (!build->globals.comms || !build->globals.comm_count)
		return false;

	uint64_t list = memory_word(memory, base + build->globals.comms);
	uint32_t count = memory_half_word(memory, base + build->globals.comm_count);

	reading->complete &= count <= MOST_COMMS;
	for (size_t i = 0; list && i < MIN(count, MOST_COMMS); i++) {
		uint64_t comm = memory_word(memory, list + i * sizeof(comm));

		if (comm && nccl_is_comm(&build->abi.layout, memory, comm))
			nccl_add_comm(comms, comm);
		else
			reading->complete &= !comm;
	}
	return list;
}

/* Without a magic number, a communicator shows by members that lie within the lookahead. */
static bool looks_like_comm(const struct nccl_layout *at, const uint8_t *data)
{
	uint64_t words[2];
	uint32_t rank, nranks;

	if (at->comm_magic != NCCL_ABSENT) {
		memcpy(words, data + at->comm_magic, sizeof(*words));
		return words[0] == COMM_MAGIC;
	}
	memcpy(&rank, data + at->comm_rank, sizeof(rank));
	memcpy(&nranks, data + at->comm_nranks, sizeof(nranks));
	if (rank >= nranks || nranks > MOST_RANKS)
		return false;
	memcpy(&words[0], data + at->comm_shared, sizeof(*words));
	memcpy(&words[1], data + at->comm_top_ranks, sizeof(*words));
	return words[0] > UINT16_MAX && words[1] > UINT16_MAX && words[0] != words[1] &&
	       !((words[0] | words[1]) & (UINT64_MAX << 56 | (ALIGNMENT - 1)));
}

static uint64_t lookahead_for(const struct nccl_layout *at)
{
	uint64_t farthest =
		MAX(MAX(at->comm_rank, at->comm_nranks), MAX(at->comm_shared, at->comm_top_ranks));

	return (at->comm_magic == NCCL_ABSENT ? farthest : at->comm_magic) + sizeof(uint64_t);
}

struct searcher {
	const struct nccl_layout *at;
	const struct memory *memory;
	struct search *search;
};

static void visit(void *context, uint64_t address, const uint8_t *data, size_t bytes)
{
	const struct searcher *searcher = context;
	struct search *search = searcher->search;

	for (size_t at = 0; at < bytes && search->count < MOST_COMMS; at += ALIGNMENT)
		if (looks_like_comm(searcher->at, data + at) &&
		    nccl_is_comm(searcher->at, searcher->memory, address + at))
			search->found[search->count++] = address + at;
}

/* A new communicator either starts threads or shares the resources of another. */
static uint64_t circumstances_of(const struct reading *reading, const struct search *search)
{
	const struct nccl_layout *at = &build_of(reading)->abi.layout;
	const struct stacks *stacks = &reading->shared->stacks;
	uint64_t hash = 0;

	for (size_t i = 0; i < stacks->count; i++)
		hash = hash_more(hash, stacks->threads[i].copy.tid);
	for (size_t i = 0; i < search->count; i++) {
		uint64_t shared = nccl_word(&reading->memory, search->found[i], at->comm_shared);

		hash = hash_more(hash, nccl_member(&reading->memory, shared, at->shared_users, 4));
	}
	return hash;
}

static bool search_heap(struct reading *reading, address_list *comms)
{
	struct search *search =
		commons_object(reading->source.commons, build_of(reading), sizeof(*search));
	const struct nccl_layout *at = &build_of(reading)->abi.layout;
	struct searcher searcher = { at, &reading->memory, search };
	struct memory_scan scan = { &search->cursor, clock_ns(CLOCK_MONOTONIC) + reading->search_ns,
				    lookahead_for(at), visit, &searcher };

	if (scan.lookahead > LONGEST_LOOKAHEAD)
		return false;
	/* What was found stays, in case the new search does not get that far. */
	if (search->is_finished && search->circumstances != circumstances_of(reading, search)) {
		search->is_finished = false;
		search->cursor = 0;
	}
	if (!search->is_finished)
		search->is_finished = memory_scan_heap(reading->process, &reading->memory, scan);
	for (size_t i = 0; i < search->count; i++)
		if (nccl_is_comm(at, &reading->memory, search->found[i]))
			nccl_add_comm(comms, search->found[i]);
	search->count = 0;
	vector_for_each(comms, comm)
		search->found[search->count++] = *comm;
	search->circumstances = circumstances_of(reading, search);
	reading->is_searching = !search->is_finished;
	return search->is_finished;
}

bool nccl_take_census(struct reading *reading, bool has_threads, enum coverage coverage,
		      address_list *comms)
{
	/* Every communicator has a thread. Many processes load NCCL and never make one. */
	bool has_none = !has_threads && coverage != SAW_SOME;

	/* A fork has a copy of the list, with its parent's ops frozen in it. */
	if (!(has_none && process_stat(reading->process).only_forked) && read_list(reading, comms))
		return true;
	if (has_none)
		return coverage == SAW_ALL;
	return search_heap(reading, comms) && comms->count < MOST_COMMS;
}
