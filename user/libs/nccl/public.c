#include "libs/nccl/public.h"

#include <stdio.h>
#include <string.h>

#include "libs/nccl/abi.h"
#include "libs/nccl/kin.h"
#include "libs/nccl/names.h"
#include "libs/nccl/wrappers.h"
#include "target/machine.h"

/* Every version from 2.18 to these is known to keep commHash just before its rank. */
enum { NEWEST_WITH_KNOWN_HASH = 23299, NEWEST_RCCL_WITH_KNOWN_HASH = 22199 };

_Static_assert(NCCL_BROADCAST + NCCL_API_GATHER == NCCL_GATHER, "the two are in the same order");

/* Types are numbered by nccl.h, which never changes a number. */
static void number_constants(uint32_t *constants)
{
	for (enum nccl_api api = 0; api < NCCL_APIS; api++)
		constants[NCCL_BROADCAST + api] = api;
	for (enum nccl_constant type = NCCL_INT8; type <= NCCL_FLOAT8_E5M2; type++)
		constants[type] = type - NCCL_INT8;
}

static uint32_t member_given_by(const struct binary *binary, const char *getter)
{
	struct symbol function;
	uint32_t offset;
	char inner[64];

	/* Where RCCL's public function only jumps through a table, this one does the work. */
	snprintf(inner, sizeof(inner), "_Z%zu%s_implP8ncclCommPi", strlen(getter) + strlen("_impl"),
		 getter);
	if (!(binary_find_symbol(binary, inner, &function) ||
	      binary_find_symbol(binary, getter, &function)) ||
	    !machine_copied_member(&function, &offset))
		return NCCL_ABSENT;
	return offset;
}

static void find_members(const struct binary *binary, uint32_t version, struct nccl_layout *layout)
{
	uint32_t rank = member_given_by(binary, "ncclCommUserRank");
	uint32_t nranks = member_given_by(binary, "ncclCommCount");

	if (rank == NCCL_ABSENT || nranks == NCCL_ABSENT)
		return;
	layout->comm_rank = rank;
	layout->comm_nranks = nranks;
	layout->comm_device = member_given_by(binary, "ncclCommCuDevice");

	bool familiar = rank % 8 == 0 && nranks == rank + 4 && layout->comm_device == rank + 8;
	uint32_t newest = nccl_kin_of(binary) == KIN_RCCL ? NEWEST_RCCL_WITH_KNOWN_HASH
							  : NEWEST_WITH_KNOWN_HASH;

	if (familiar && version >= NCCL_SINCE_SHARED_RESOURCES && version <= newest)
		layout->comm_hash = rank - sizeof(uint64_t);
}

/* ncclBcast calls ncclBroadcast. From 2.32 a collective has a twin with one more argument. */
static void add_function(const struct binary *binary, enum nccl_api api, struct nccl_build *build)
{
	static const char *const suffixes[] = { "", "Config" };

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		struct symbol function;
		char name[64];

		snprintf(name, sizeof(name), "%s%s", nccl_function(build, api)->name, suffixes[i]);
		if (binary_find_symbol(binary, name, &function))
			build_add_site(&build->base, binary,
				       machine_entry_site_with_stack(&function),
				       NCCL_SITE_API | api << NCCL_SITE_SHIFT, DETAIL_COLL);
	}
}

bool nccl_examine_public(const struct binary *binary, struct nccl_build *build)
{
	strcpy(build->base.basis, "code");
	build->base.detail = DETAIL_COLL;
	build->base.calls_only = true;
	build->base.site_count = 0;
	nccl_abi_clear(&build->abi);
	number_constants(build->abi.constants);
	find_members(binary, build->version, &build->abi.layout);
	nccl_find_wrappers(binary, build);
	for (enum nccl_api api = 0; api < NCCL_APIS; api++)
		add_function(binary, api, build);
	return build->base.site_count;
}
