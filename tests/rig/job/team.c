#include "team.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Small integers, so that sums are exact in any order. */
static unsigned input_value(int rank, size_t i)
{
	return (rank + 1) * (i % 1021 + 1) % 4099;
}

/* Only float32 is ever added up; to the other types a value is just a bit pattern. */
static uint64_t element_bits(const struct dtype *dtype, unsigned value)
{
	union {
		float number;
		uint32_t bits;
	} float32 = { .number = value };

	if (dtype->nccl_type == NCCL_FLOAT32)
		return float32.bits;
	return value & UINT64_MAX >> (64 - 8 * dtype->bytes);
}

/* Whether a buffer holds `count` elements for every rank, rather than `count` in all. */
static bool input_is_per_rank(enum op op)
{
	return op == REDUCE_SCATTER || op == ALL_TO_ALL || op == NCCL_ALL_TO_ALL ||
	       op == NCCL_SCATTER;
}

static bool output_is_per_rank(enum op op)
{
	return op == ALL_GATHER || op == ALL_TO_ALL || op == NCCL_ALL_TO_ALL || op == NCCL_GATHER;
}

/* The spare element gives an empty buffer an address. */
static char *allocate_buffer(const struct team *team)
{
	char *buffer = calloc(team->count * team->size + 1, team->dtype->bytes);

	if (!buffer)
		fail("out of memory");
	return buffer;
}

void team_init(struct team *team, const struct options *options, struct nccl_comm *comm,
	       struct stream *stream)
{
	const struct dtype *dtype = options->dtype;
	size_t count = options->size / dtype->bytes, inputs = count;

	*team = (struct team){ .comm = comm, .stream = stream, .dtype = dtype, .count = count };
	CHECK(nccl.CommUserRank(comm, &team->rank));
	CHECK(nccl.CommCount(comm, &team->size));
	team->root = options->root % team->size;
	team->input = allocate_buffer(team);
	for (int i = 0; i < options->nops; i++) {
		team->outputs[i] = allocate_buffer(team);
		if (input_is_per_rank(options->ops[i]))
			inputs = count * team->size;
	}
	for (size_t i = 0; i < inputs; i++) {
		uint64_t bits = element_bits(dtype, input_value(team->rank, i));

		memcpy(team->input + i * dtype->bytes, &bits, dtype->bytes);
	}
}

static int previous_rank(const struct team *team)
{
	return (team->rank + team->size - 1) % team->size;
}

static void exchange(const struct team *team, const char *input, int to, char *output, int from)
{
	int type = team->dtype->nccl_type;

	CHECK(nccl.Send(input, team->count, type, to, team->comm, team->stream));
	CHECK(nccl.Recv(output, team->count, type, from, team->comm, team->stream));
}

void team_call(const struct team *team, enum op op, char *output)
{
	struct nccl_comm *comm = team->comm;
	struct stream *stream = team->stream;
	const char *input = team->input;
	size_t count = team->count, bytes = count * team->dtype->bytes;
	int type = team->dtype->nccl_type, root = team->root;

	switch (op) {
	case ALL_REDUCE:
		CHECK(nccl.AllReduce(input, output, count, type, NCCL_SUM, comm, stream));
		break;
	case ALL_GATHER:
		CHECK(nccl.AllGather(input, output, count, type, comm, stream));
		break;
	case REDUCE_SCATTER:
		CHECK(nccl.ReduceScatter(input, output, count, type, NCCL_SUM, comm, stream));
		break;
	case BROADCAST:
		CHECK(nccl.Broadcast(input, output, count, type, root, comm, stream));
		break;
	case REDUCE:
		CHECK(nccl.Reduce(input, output, count, type, NCCL_SUM, root, comm, stream));
		break;
	case SEND_RECV:
		CHECK(nccl.GroupStart());
		exchange(team, input, (team->rank + 1) % team->size, output, previous_rank(team));
		CHECK(nccl.GroupEnd());
		break;
	case ALL_TO_ALL:
		CHECK(nccl.GroupStart());
		for (int peer = 0; peer < team->size; peer++)
			exchange(team, input + peer * bytes, peer, output + peer * bytes, peer);
		CHECK(nccl.GroupEnd());
		break;
	case NCCL_ALL_TO_ALL:
		CHECK(nccl.AlltoAll(input, output, count, type, comm, stream));
		break;
	case NCCL_GATHER:
		CHECK(nccl.Gather(input, output, count, type, root, comm, stream));
		break;
	case NCCL_SCATTER:
		CHECK(nccl.Scatter(input, output, count, type, root, comm, stream));
		break;
	case OPS:
		abort();
	}
}

static unsigned sum_of_inputs(const struct team *team, size_t i)
{
	unsigned sum = 0;

	for (int rank = 0; rank < team->size; rank++)
		sum += input_value(rank, i);
	return sum;
}

static unsigned expected_value(const struct team *team, enum op op, size_t i)
{
	size_t count = team->count, own_part = team->rank * count;
	bool is_root = team->rank == team->root;

	switch (op) {
	case ALL_REDUCE:
		return sum_of_inputs(team, i);
	case ALL_GATHER:
		return input_value(i / count, i % count);
	case REDUCE_SCATTER:
		return sum_of_inputs(team, own_part + i);
	case BROADCAST:
		return input_value(team->root, i);
	case REDUCE:
		return is_root ? sum_of_inputs(team, i) : 0;
	case SEND_RECV:
		return input_value(previous_rank(team), i);
	case ALL_TO_ALL:
	case NCCL_ALL_TO_ALL:
		return input_value(i / count, own_part + i % count);
	case NCCL_GATHER:
		return is_root ? input_value(i / count, i % count) : 0;
	case NCCL_SCATTER:
		return input_value(team->root, own_part + i);
	case OPS:
		break;
	}
	abort();
}

void team_verify_and_clear(const struct team *team, enum op op, char *output)
{
	size_t length = output_is_per_rank(op) ? team->count * team->size : team->count;
	size_t width = team->dtype->bytes;

	for (size_t i = 0; i < length; i++) {
		uint64_t found = 0,
			 expected = element_bits(team->dtype, expected_value(team, op, i));

		memcpy(&found, output + i * width, width);
		if (found != expected)
			fail("rank %d: %s element %zu is %#" PRIx64 ", not %#" PRIx64, team->rank,
			     op_names[op], i, found, expected);
	}
	memset(output, 0, length * width);
}
