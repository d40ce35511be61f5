/* An input is records. */
#include "decoding.h"
#include "libs/gloo/build.h"
#include "libs/gloo/gloo.h"

union record {
	struct gloo_enqueue_record enqueue;
	struct gloo_call_record call;
	struct gloo_post_record post;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct gloo_build build = { .reductions.entries = { { 0, "float32" } } };

	memset(build.readable, true, sizeof(build.readable));
	require_a_trace(&gloo_library, &build.base, sizeof(union record), data, size);
	return 0;
}
