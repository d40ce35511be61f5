#include "layout.h"

#include <string.h>

#include "layout_dwarf.h"
#include "layout_table.h"
#include "util.h"

struct layout layout;
int nccl_version;

void layout_load(Elf *libnccl, int version)
{
	nccl_version = version;
	if (layout_read_dwarf(libnccl))
		return;

	const struct layout *recorded = layout_recorded(nccl_version);

	if (!recorded)
		die("NCCL %d has no DWARF and layout_table.c has no entry for it", nccl_version);
	layout = *recorded;
}

uint64_t field_read(const void *object, struct field field)
{
	size_t shift = field.bit % 8;
	uint64_t value = 0;

	if (!field.bits)
		return 0;
	memcpy(&value, (const char *)object + field.bit / 8, div_up(shift + field.bits, 8));
	return field.bits == 64 ? value : value >> shift & ((1ull << field.bits) - 1);
}
