/* The files in /proc whose text a process can influence. Each parser gets every input. */
#include <string.h>

#include "fuzz.h"
#include "model/trace.h"
#include "target/launcher.h"
#include "target/slurm.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = memcpy(must(calloc(1, size + 1)), data, size);
	FILE *file = must(fmemopen(text, size, "r"));
	mapping_list mappings = { 0 };
	struct process_stat stat;

	process_parse_stat(text, &stat);

	process_parse_maps(file, &mappings);
	vector_for_each(&mappings, mapping)
		require(mapping->inode && !strchr(mapping->path, '\n'), "a mapping is of no file");
	mapping_list_free(&mappings);

	rewind(file);

	struct launch launch = launcher_parse(file, true);

	require(launch.world_rank >= UNKNOWN, "a rank is negative");
	require(!strpbrk(launch.pod, "\"\\\n"), "a pod's name is not plain");

	rewind(file);
	slurm_parse_cgroups(file);
	slurm_parse_title(text);

	fclose(file);
	free(text);
	return 0;
}
