/* A file that the target has mapped, examined as each library would. */
#include <string.h>

#include "fuzz.h"
#include "libs/library.h"

static void examine(const struct library *library, const struct binary *binary, size_t file_bytes)
{
	struct build *build = must(calloc(1, library->build_bytes));
	struct error error;

	if (library->examine(binary, DETAIL_STEP, build, &error)) {
		require(build->site_count && build->site_count <= MOST_SITES, "%zu sites",
			build->site_count);
		for (size_t i = 0; i < build->site_count; i++)
			require(build->sites[i].file_offset < file_bytes, "a site is past the end");
	}
	free(build);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct binary binary;
	char build_id[64];

	if (!binary_open(&binary, as_file(data, size)))
		return 0;
	binary_build_id(&binary, build_id, sizeof(build_id));
	for (size_t i = 0; i < library_count; i++)
		examine(libraries[i], &binary, size);
	binary_close(&binary);
	return 0;
}
