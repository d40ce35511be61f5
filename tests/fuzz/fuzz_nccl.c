/* An input is a version, and then records. */
#include "decoding.h"
#include "libs/nccl/abi.h"
#include "libs/nccl/nccl.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint32_t versions[] = { 21801, 22105, 22203, 22602, 22809, 23207 };
	static struct nccl_build build;

	if (!size)
		return 0;
	build.version = versions[*data % ARRAY_SIZE(versions)];
	require(nccl_abi_from_table(build.version, &build.abi), "no layout");
	require_a_trace(&nccl_library, &build.base,
			*data & 0x80 ? sizeof(struct nccl_work_counters_record)
				     : sizeof(struct nccl_plan_record),
			data + 1, size - 1);
	return 0;
}
