#include "libs/nccl/kin.h"

#include "libs/nccl/build.h"
#include "libs/nccl/wrappers.h"

#define BOOTSTRAP_CONSTRUCTOR "_ZN7mscclpp12TcpBootstrapC1Eii"

static bool is_shim(const struct binary *binary)
{
	bool uses_mscclpp = binary_slot_for(binary, BOOTSTRAP_CONSTRUCTOR) ||
			    binary_defines(binary, BOOTSTRAP_CONSTRUCTOR);

	/* A real NCCL or RCCL can share a file with MSCCL++. */
	return uses_mscclpp && !binary_defines(binary, NCCL_ENQUEUE_FUNCTION) &&
	       !binary_defines(binary, BUILT_IN_SHIM_PREFIX NCCL_VERSION_FUNCTION);
}

enum nccl_kin nccl_kin_of(const struct binary *binary)
{
	if (!binary_defines(binary, NCCL_VERSION_FUNCTION))
		return KIN_NONE;
	if (is_shim(binary))
		return KIN_MSCCLPP;
	/* AMD's kernels are in this section, which stripping leaves. */
	return binary_has_section(binary, "hip_fatbin") ? KIN_RCCL : KIN_NCCL;
}
