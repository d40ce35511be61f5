#include "libs/library.h"

#include "libs/armci/armci.h"
#include "libs/gloo/gloo.h"
#include "libs/mpi/mpi.h"
#include "libs/mpi/startup.h"
#include "libs/mscclpp/logs.h"
#include "libs/mscclpp/mscclpp.h"
#include "libs/nccl/logs.h"
#include "libs/nccl/nccl.h"
#include "libs/nccl/rccl.h"
#include "libs/nccl/startup.h"
#include "target/machine.h"

const struct library *const libraries[] = {
	&nccl_library,	       &rccl_library,	      &mpi_library,	    &armci_library,
	&gloo_library,	       &mscclpp_library,      &nccl_logs_library,   &rccl_logs_library,
	&mscclpp_logs_library, &nccl_startup_library, &mpi_startup_library,
};

const size_t library_count = ARRAY_SIZE(libraries);

bool build_add_site(struct build *build, const struct binary *binary, uint64_t address,
		    uint16_t kind, enum detail detail)
{
	struct probe_site site = { .kind = kind,
				   .detail = detail,
				   .is_stepped = !machine_is_emulated(binary, address) };

	if (build->site_count == MOST_SITES ||
	    !binary_file_offset(binary, address, &site.file_offset))
		return false;
	build->sites[build->site_count++] = site;
	return true;
}
