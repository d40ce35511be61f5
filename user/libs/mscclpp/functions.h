/* The functions of MSCCL++ that are probed. */
#ifndef LIBS_MSCCLPP_FUNCTIONS_H
#define LIBS_MSCCLPP_FUNCTIONS_H

#include <stddef.h>

#include "model/span.h"
#include "mscclpp_records.h"

#define MSCCLPP_NAMESPACE "_ZN7mscclpp"

struct mscclpp_function {
	const char *name;
	/* The start of its mangled name, which pins the parameters that are read; NULL in C. */
	const char *symbol;
	struct mscclpp_signature signature;
	enum span_category category; /* of what it does or launches */
	const char *op;		     /* NULL if its algorithm says, or it has none */
	/* Arguments, numbered as in the signature. An output's size follows the input's. */
	uint8_t size, dtype, root, peer, tag, rank;
};

extern const struct mscclpp_function mscclpp_functions[];
extern const size_t mscclpp_function_count;

#endif
