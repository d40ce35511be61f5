#include "libs/armci/armci.h"

#include "armci.skel.h"
#include "libs/armci/build.h"
#include "libs/armci/decoder.h"
#include "libs/armci/state.h"

const struct library armci_library = {
	.name = "armci",
	.title = "ARMCI",
	.is_in = armci_is_in,
	.probes = armci_bpf__elf_bytes,
	.examine = armci_examine,
	.build_bytes = sizeof(struct armci_build),
	.layout_offset = offsetof(struct armci_build, layout),
	.read_state = armci_read_state,
	.decoder_new = armci_decoder_new,
	.decode = armci_decode,
	.cut = armci_decoder_cut,
	.decoder_free = free,
};
