/* Layouts by version, for builds with symbols but no DWARF. A patch release can move members. */
#include <string.h>

#include "libs/nccl/abi.h"

enum {
#define X(name, ...) FIELD_##name,
	NCCL_FIELDS(X)
#undef X
		FIELD_COUNT
};

static const struct row {
	uint32_t version;
	uint32_t fields[FIELD_COUNT];
	uint32_t constants[NCCL_CONSTANT_COUNT];
} rows[] = {
#define NO NCCL_ABSENT
#include "libs/nccl/table.inc"
#undef NO
};

_Static_assert(FIELD_COUNT == TABLE_FIELDS && NCCL_CONSTANT_COUNT == TABLE_CONSTANTS,
	       "run scripts/generate-nccl-layouts");

bool nccl_abi_from_table(uint32_t version, struct nccl_abi *abi)
{
	for (const struct row *row = rows; row < rows + ARRAY_SIZE(rows); row++) {
		if (row->version != version)
			continue;
		abi->layout = (struct nccl_layout){
#define X(name, ...) .name = row->fields[FIELD_##name],
			NCCL_FIELDS(X)
#undef X
		};
		memcpy(abi->constants, row->constants, sizeof(abi->constants));
		return true;
	}
	return false;
}
