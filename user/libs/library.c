#include "libs/library.h"

#include "libs/nccl/nccl.h"

const struct library *const libraries[] = {
	&nccl_library,
};

const size_t library_count = ARRAY_SIZE(libraries);
