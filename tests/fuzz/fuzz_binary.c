/* A file that the target has mapped, examined as each library would. */
#include <string.h>

#include "fuzz.h"
#include "libs/library.h"
#include "target/location.h"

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

/* Spread over the file, so that some follow calls. */
static void locate(const struct binary *binary, size_t file_bytes)
{
	static struct location locations[256];

	for (size_t i = 0; i < ARRAY_SIZE(locations); i++) {
		locations[i].offset = i * file_bytes / ARRAY_SIZE(locations);
		locations[i].line = 0;
	}
	location_add_symbols(binary, locations, ARRAY_SIZE(locations));
	location_add_lines(binary, locations, ARRAY_SIZE(locations));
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
	locate(&binary, size);
	binary_close(&binary);
	return 0;
}
