/* How much a call moves, and in what shape. */
#ifndef LIBS_ARMCI_TRANSFER_H
#define LIBS_ARMCI_TRANSFER_H

#include "libs/armci/build.h"
#include "libs/armci/functions.h"

struct armci_transfer {
	int64_t bytes;		 /* or UNKNOWN */
	int64_t segments;	 /* no fewer than its contiguous runs, if its bytes are known */
	char shape[SHAPE_BYTES]; /* or "" */
};

/* The size of the record for an entry to such a function. */
size_t armci_call_bytes(const struct armci_function *function);

void armci_measure(struct armci_transfer *transfer, const struct armci_function *function,
		   enum armci_flavour flavour, const struct armci_call *call);

#endif
