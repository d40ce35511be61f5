#include "libs/armci/transfer.h"

#include <stdio.h>
#include <string.h>

#define AND_MORE ",..."

size_t armci_call_bytes(const struct armci_function *function)
{
	switch (function->signature.form) {
	case ARMCI_STRIDED:
		return sizeof(struct armci_strided_call);
	case ARMCI_VECTOR:
		return sizeof(struct armci_vector_call);
	default:
		return sizeof(struct armci_call);
	}
}

/* Each implementation has four operations in a row, on an int and a long by turns. */
static int64_t atomic_bytes(enum armci_flavour flavour, int64_t operation)
{
	enum { OPERATIONS = 4, FIRST_IN_COMEX = 10 };
	int64_t place = operation - (flavour == ARMCI_OVER_COMEX ? FIRST_IN_COMEX : 0);

	if (flavour == ARMCI_UNKNOWN_FLAVOUR || place < 0 || place >= OPERATIONS)
		return UNKNOWN;
	return place % 2 ? sizeof(long) : sizeof(int);
}

_Static_assert(ARMCI_MOST_COUNTS * sizeof("x2147483647") <= SHAPE_BYTES, "a shape must fit");

static void measure_strided(struct armci_transfer *transfer, const struct armci_strided_call *call)
{
	char *end = transfer->shape;
	int64_t bytes = 1;

	if (!call->listed || call->listed > ARMCI_MOST_COUNTS)
		return;
	for (size_t i = 0; i < call->listed; i++) {
		if (call->counts[i] < 0 || __builtin_mul_overflow(bytes, call->counts[i], &bytes) ||
		    bytes >= ARMCI_MOST_BYTES) {
			*transfer->shape = '\0';
			return;
		}
		end += sprintf(end, i ? "x%d" : "%d", call->counts[i]);
	}
	transfer->bytes = bytes;
	transfer->segments = bytes / MAX(call->counts[0], 1);
}

static void measure_vector(struct armci_transfer *transfer, enum armci_flavour flavour,
			   const struct armci_vector_call *call)
{
	size_t listed = MIN(call->listed, ARMCI_SHOWN_DESCRIPTORS), length = 0, shown = 0;

	if (call->bytes >= 0)
		transfer->bytes = transfer->segments = call->bytes;
	if (flavour == ARMCI_UNKNOWN_FLAVOUR)
		return;
	for (; shown < listed; shown++) {
		struct armci_factors factors = call->factors[shown];
		int arrays = flavour == ARMCI_OVER_MPI ? factors.second : factors.first;
		int each = flavour == ARMCI_OVER_MPI ? factors.first : factors.second;
		char part[sizeof(",2147483647x2147483647")];

		if (arrays < 0 || each < 0)
			break;

		size_t more = sprintf(part, shown ? ",%dx%d" : "%dx%d", arrays, each);

		if (length + more + sizeof(AND_MORE) > SHAPE_BYTES)
			break;
		memcpy(transfer->shape + length, part, more + 1);
		length += more;
	}
	if (shown && (int64_t)shown < call->call.size)
		memcpy(transfer->shape + length, AND_MORE, sizeof(AND_MORE));
}

void armci_measure(struct armci_transfer *transfer, const struct armci_function *function,
		   enum armci_flavour flavour, const struct armci_call *call)
{
	transfer->bytes = UNKNOWN;
	transfer->segments = 1;
	*transfer->shape = '\0';
	switch (function->signature.form) {
	case ARMCI_CONTIGUOUS:
		transfer->bytes = MAX(call->size, UNKNOWN);
		break;
	case ARMCI_ATOMIC:
		transfer->bytes = atomic_bytes(flavour, call->size);
		break;
	case ARMCI_STRIDED:
		measure_strided(transfer, (const struct armci_strided_call *)call);
		break;
	case ARMCI_VECTOR:
		measure_vector(transfer, flavour, (const struct armci_vector_call *)call);
		break;
	default:
		transfer->bytes = function->value_bytes ?: UNKNOWN;
	}
}
