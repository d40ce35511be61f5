#include "libs/mpi/mpi.h"

#include "libs/mpi/build.h"
#include "libs/mpi/decoder.h"
#include "libs/mpi/state.h"
#include "mpi.skel.h"

/* Fortran's bindings and profiling wrappers have other names, and call these. */
static bool is_in(const struct binary *binary)
{
	return binary_defines(binary, "PMPI_Finalize");
}

const struct library mpi_library = {
	.name = "mpi",
	.title = "MPI",
	.probes = mpi_bpf__elf_bytes,
	.is_in = is_in,
	.examine = mpi_examine,
	.build_bytes = sizeof(struct mpi_build),
	.layout_offset = offsetof(struct mpi_build, layout),
	.read_state = mpi_read_state,
	.decoder_new = mpi_decoder_new,
	.decode = mpi_decode,
	.cut = mpi_decoder_cut,
	.drop_steps = mpi_decoder_drop_steps,
	.decoder_free = mpi_decoder_free,
};
