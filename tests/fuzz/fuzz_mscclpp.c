/* An input is records. */
#include "decoding.h"
#include "libs/mscclpp/build.h"
#include "libs/mscclpp/mscclpp.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct mscclpp_build build = { .bootstrap = { 1, .rank = 40, .nranks = 44 } };

	require_a_trace(&mscclpp_library, &build.base, sizeof(struct mscclpp_entry), data, size);
	return 0;
}
