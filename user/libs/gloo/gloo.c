#include "libs/gloo/gloo.h"

#include "gloo.skel.h"
#include "libs/gloo/build.h"
#include "libs/gloo/decoder.h"
#include "libs/gloo/live.h"

const struct library gloo_library = {
	.name = "gloo",
	.title = "Gloo",
	.is_in = gloo_is_in,
	.probes = gloo_bpf__elf_bytes,
	.examine = gloo_examine,
	.build_bytes = sizeof(struct gloo_build),
	.layout_offset = offsetof(struct gloo_build, layout),
	.read_state = gloo_read_state,
	.decoder_new = gloo_decoder_new,
	.decode = gloo_decode,
	.cut = gloo_decoder_cut,
	.decoder_free = gloo_decoder_free,
};
