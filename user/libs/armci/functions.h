/* The functions of ARMCI that are traced. A function's number is its place in the table. */
#ifndef LIBS_ARMCI_FUNCTIONS_H
#define LIBS_ARMCI_FUNCTIONS_H

#include <stddef.h>

#include "armci_records.h"
#include "model/span.h"

struct armci_function {
	const char *name; /* the public one */
	enum span_category category;
	const char *op; /* or NULL */
	struct armci_signature signature;
	uint8_t value_bytes; /* of one that moves a single value */
	bool wraps_mpi;	     /* it can be no more than a jump to MPI, whose probes see it end */
};

extern const struct armci_function armci_functions[];
extern const size_t armci_function_count;

#endif
