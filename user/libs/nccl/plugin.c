#include "libs/nccl/plugin.h"

#include <string.h>

#include "libs/nccl/build.h"
#include "target/memory.h"

/* The values of NCCL's profilerPluginStatus. */
enum { NO_PLUGIN = -1, NOT_LOOKED_FOR };

#define RESTART \
	"start the job as `commbpf --gpu-time -- COMMAND`, or, so that any later attach can, run " \
	"`commbpf plugin -o FILE` and start it with " NCCL_PLUGIN_VARIABLE "=FILE"

bool nccl_check_gpu_time(const struct build *base, const struct memory *memory, uint64_t code_base,
			 struct error *error)
{
	const struct nccl_build *build = (const struct nccl_build *)base;

	if (!build->abi.layout.kernel_hooks)
		return fail(error,
			    "its NCCL %s shows no kernel timestamps; use NVIDIA's build of 2.27 or "
			    "later",
			    base->version);
	if (!build->globals.plugin_status || !build->globals.plugin_events)
		return true;

	int32_t status = memory_half_word(memory, code_base + build->globals.plugin_status);

	if (status == NOT_LOOKED_FOR ||
	    memory_half_word(memory, code_base + build->globals.plugin_events) & NCCL_KERNEL_EVENTS)
		return true;
	if (status == NO_PLUGIN)
		return fail(error,
			    "NCCL's kernels write timestamps only for a profiler plugin, and it "
			    "has none; " RESTART);
	return fail(error,
		    "its profiler plugin does not ask for kernel events; turn those on in the "
		    "plugin, or leave it out and " RESTART);
}

static bool sets_plugin(const char *path)
{
	FILE *file = path ? fopen(path, "re") : NULL;
	bool is_set = false;
	char line[256];

	while (file && !is_set && fgets(line, sizeof(line), file))
		is_set = strncmp(line, NCCL_PLUGIN_VARIABLE "=", sizeof(NCCL_PLUGIN_VARIABLE)) == 0;
	if (file)
		fclose(file);
	return is_set;
}

const char *nccl_find_plugin_setting(const char *home)
{
	const char *named = getenv("NCCL_CONF_FILE");
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/.nccl.conf", home);
	if (getenv(NCCL_PLUGIN_VARIABLE))
		return "the environment";
	if (sets_plugin(named && *named ? named : path))
		return named && *named ? "NCCL_CONF_FILE" : "~/.nccl.conf";
	return sets_plugin("/etc/nccl.conf") ? "/etc/nccl.conf" : NULL;
}
