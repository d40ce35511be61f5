#include "capture/bypasses.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "util/base.h"

static const struct bypass bypasses[] = {
	{ "vllm",
	  "vLLM's own all-reduce",
	  "start it with --disable-custom-all-reduce and VLLM_ALLREDUCE_USE_SYMM_MEM=0",
	  { "vllm/_C.*so", "vllm/_C_stable_libtorch.*so" } },
	{ "sglang",
	  "SGLang's own all-reduce",
	  "start it with --disable-custom-all-reduce",
	  { "sgl_kernel/common_ops.*so", "sgl_kernel/sm*/common_ops.*so" } },
	{ "tensorrt_llm",
	  "TensorRT-LLM's own all-reduce",
	  "set its allreduce_strategy to NCCL",
	  { "libtensorrt_llm.so" } },
	/* Each module is loaded on first use, from a directory of its own name. */
	{ "flashinfer",
	  "FlashInfer's all-reduce and all-to-all",
	  "turn off the framework's FlashInfer all-reduce fusion and all-to-all",
	  { "trtllm_comm/trtllm_comm.so", "trtllm_mnnvl_comm/trtllm_mnnvl_comm.so",
	    "vllm_comm/vllm_comm.so", "mixed_comm/mixed_comm.so", "pcie_ipc_*/pcie_ipc_*.so",
	    "mnnvl_moe_alltoall*/mnnvl_moe_alltoall*.so", "dcp_alltoall/dcp_alltoall.so",
	    "ulysses_*/ulysses_*.so" } },
	{ "deepep",
	  "DeepEP's dispatch and combine",
	  "choose an all-to-all backend that calls NCCL",
	  { "deep_ep_cpp.*so", "deep_ep/_C.*so" } },
	{ "pplx",
	  "the all-to-all of pplx-kernels",
	  "choose an all-to-all backend that calls NCCL",
	  { "libpplx_kernels.so" } },
	/* Not libnvshmem_host: PyTorch links it, whereas the plugins load when NVSHMEM starts. */
	{ "nvshmem",
	  "NVSHMEM's transfers",
	  NULL,
	  { "nvshmem_bootstrap_*.so*", "nvshmem_transport_*.so*" } },
	{ "nixl", "NIXL's transfers", NULL, { "libnixl.so" } },
	{ "mooncake", "Mooncake's transfers", NULL, { "mooncake/engine.*so" } },
};

/* As many of the path's last parts as the pattern has. */
static const char *tail_for(const char *pattern, const char *path)
{
	const char *tail = path + strlen(path);

	for (const char *part = pattern; tail && part; part = strchr(part + 1, '/'))
		tail = memrchr(path, '/', tail - path);
	return tail ? tail + 1 : "";
}

static bool is_file_of(const struct bypass *bypass, const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(bypass->files) && bypass->files[i]; i++)
		if (!fnmatch(bypass->files[i], tail_for(bypass->files[i], path), FNM_PATHNAME))
			return true;
	return false;
}

const struct bypass *bypass_in(const char *path)
{
	static const char deleted[] = " (deleted)";
	const struct bypass *found = NULL;
	char *name = must(strdup(path));
	size_t length = strlen(name);

	if (length >= strlen(deleted) && !strcmp(name + length - strlen(deleted), deleted))
		name[length - strlen(deleted)] = '\0';
	for (size_t i = 0; !found && i < ARRAY_SIZE(bypasses); i++)
		if (is_file_of(&bypasses[i], name))
			found = &bypasses[i];
	free(name);
	return found;
}
