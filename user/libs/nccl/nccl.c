#include "libs/nccl/nccl.h"

#include "libs/nccl/build.h"
#include "libs/nccl/decoder.h"
#include "libs/nccl/kin.h"
#include "libs/nccl/plugin.h"
#include "libs/nccl/state.h"
#include "nccl.skel.h"

static bool is_in(const struct binary *binary)
{
	return nccl_kin_of(binary) == KIN_NCCL;
}

const struct library nccl_library = {
	.name = "nccl",
	.title = "NCCL",
	.is_in = is_in,
	.probes = nccl_bpf__elf_bytes,
	.examine = nccl_examine,
	.build_bytes = sizeof(struct nccl_build),
	.layout_offset = offsetof(struct nccl_build, abi.layout),
	.check_gpu_time = nccl_check_gpu_time,
	.gpu_time_advice = nccl_gpu_time_advice,
	.read_state = nccl_read_state,
	.decoder_new = nccl_decoder_new,
	.decode = nccl_decode,
	.tick = nccl_decoder_tick,
	.sample = nccl_decoder_sample,
	.cut = nccl_decoder_cut,
	.decoder_free = nccl_decoder_free,
};
