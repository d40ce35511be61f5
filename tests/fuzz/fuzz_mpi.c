/* An input is a flavor, and then records. */
#include "decoding.h"
#include "libs/mpi/abi.h"
#include "libs/mpi/build.h"
#include "libs/mpi/mpi.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct mpi_build build;

	if (!size)
		return 0;
	build.layout.flavor = *data % (MPI_MPICH_ABI + 1);
	mpi_add_constants(&build.layout);
	require_a_trace(&mpi_library, &build.base, sizeof(struct mpi_array_record), data + 1,
			size - 1);
	return 0;
}
