/* Gloo's collectives: their names, and where each has its arguments in its options. */
#ifndef LIBS_GLOO_COLLECTIVES_H
#define LIBS_GLOO_COLLECTIVES_H

#include <stdint.h>

#include "gloo_records.h"

enum gloo_share {
	GLOO_ONE_SHARE,	    /* the buffer is one rank's share */
	GLOO_EQUAL_SHARES,  /* it holds one for each rank */
	GLOO_UNEQUAL_SHARES /* so only their sum is known */
};

/* An offset of 0 stands for a member that the options lack. */
struct gloo_signature {
	const char *symbol, *name, *op;
	const char *work_class; /* part of the name of each of PyTorch's works that stand for it */
	enum gloo_share share;
	uint8_t buffer_at, elements_at, element_size_at, root_at, reduction_at, tag_at;
	uint8_t segment_size_at, timeout_at;
};

extern const struct gloo_signature gloo_signatures[GLOO_COLLECTIVES];

/* Returns NULL for a class that is not known. The name need not be terminated. */
const struct gloo_signature *gloo_signature_of_work(const char class_name[GLOO_CLASS_BYTES]);

#endif
