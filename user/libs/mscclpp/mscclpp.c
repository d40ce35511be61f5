#include "libs/mscclpp/mscclpp.h"

#include "libs/mscclpp/build.h"
#include "libs/mscclpp/decoder.h"
#include "libs/mscclpp/state.h"
#include "mscclpp.skel.h"

const struct library mscclpp_library = {
	.name = "mscclpp",
	.title = "MSCCL++",
	.is_in = mscclpp_is_in,
	.probes = mscclpp_bpf__elf_bytes,
	.examine = mscclpp_examine,
	.build_bytes = sizeof(struct mscclpp_build),
	.layout_offset = offsetof(struct mscclpp_build, layout),
	.read_state = mscclpp_read_state,
	.decoder_new = mscclpp_decoder_new,
	.decode = mscclpp_decode,
	.cut = mscclpp_decoder_cut,
	.decoder_free = mscclpp_decoder_free,
};
