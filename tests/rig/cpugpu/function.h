/* What the device function that a work item names would do. */
#ifndef CPUGPU_FUNCTION_H
#define CPUGPU_FUNCTION_H

#include "flow.h"

enum collective {
	ALL_GATHER,
	BROADCAST,
	ALL_GATHER_V,
	ALL_REDUCE,
	REDUCE,
	REDUCE_SCATTER,
	COLLECTIVES
};

struct function {
	enum collective collective;
	enum protocol protocol;
	size_t element_bytes;
	bool tree, float_sum;
};

/* These exit if the version's numbering is unknown, or the function is not simulated. */
void function_init(void);
struct function function_describe(int id);

#endif
