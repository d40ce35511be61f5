#include "libs/nccl/plugin.h"

#include "libs/nccl/build.h"
#include "nccl_conf.h"
#include "target/memory.h"

/* The values of NCCL's profilerPluginStatus. */
enum { NO_PLUGIN = -1, NOT_LOOKED_FOR };

#define RESTART \
	"start the job as `commbpf --gpu-time -- COMMAND`, or, so that any later attach can, run " \
	"`commbpf plugin -o FILE` and start it with " NCCL_PLUGIN_VARIABLE "=FILE"

/* This one release takes a plugin's name, but not its path. */
enum { VERSION_WITHOUT_PATHS = 22703 };

#define RESTART_BY_NAME \
	"run `commbpf plugin -o DIR/libnccl-profiler-commbpf.so`, and start the job with DIR in " \
	"LD_LIBRARY_PATH and " NCCL_PLUGIN_VARIABLE "=commbpf"

const char nccl_gpu_time_advice[] =
	"That takes NCCL 2.27 or later with its symbols, and no other profiler plugin unless it "
	"asks for kernel events. For 2.27.3, " RESTART_BY_NAME;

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
	const char *remedy = build->version == VERSION_WITHOUT_PATHS ? RESTART_BY_NAME : RESTART;

	if (status == NOT_LOOKED_FOR ||
	    memory_half_word(memory, code_base + build->globals.plugin_events) & NCCL_KERNEL_EVENTS)
		return true;
	if (status == NO_PLUGIN)
		return fail(error,
			    "NCCL's kernels write timestamps only for a profiler plugin, and it "
			    "has none; %s",
			    remedy);
	return fail(error,
		    "its profiler plugin does not ask for kernel events; turn those on in the "
		    "plugin, or leave it out and %s",
		    remedy);
}
