/* What a build's own numbers mean, in the trace's words. */
#ifndef LIBS_NCCL_NAMES_H
#define LIBS_NCCL_NAMES_H

#include "libs/nccl/build.h"

enum nccl_function_kind {
	NCCL_KIND_COLLECTIVE, /* one task */
	NCCL_KIND_P2P,	      /* one task */
	NCCL_KIND_SPLIT,      /* becomes sends and receives */
	NCCL_KIND_OTHER,      /* no task, and none of the usual arguments */
};

struct nccl_function {
	const char *name, *op;
	enum nccl_function_kind kind;
	bool rooted;
};

/* Never NULL: a function that commbpf does not know is of NCCL_KIND_OTHER. */
const struct nccl_function *nccl_function(const struct nccl_build *build, uint32_t func);

/* Returns the constant in this range that has the value, or NCCL_CONSTANT_COUNT. */
enum nccl_constant nccl_constant_of(const struct nccl_build *build, uint32_t value,
				    enum nccl_constant first, enum nccl_constant last);

/* Or NULL. */
const char *nccl_dtype_name(const struct nccl_build *build, uint32_t dtype);

void nccl_format_bus_id(char *to, size_t size, unsigned long long bus_id);

/* The size of one element times the count; UNKNOWN if the type is, or the product absurd. */
int64_t nccl_bytes(const struct nccl_build *build, const struct nccl_arguments *arguments);

/* Sets what calls and tasks have in common: the op, the communicator and the arguments. */
void nccl_describe(const struct nccl_build *build, const struct nccl_comm *comm,
		   const struct nccl_arguments *arguments, struct span *span);

#endif
