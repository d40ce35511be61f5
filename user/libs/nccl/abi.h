/* Where the layouts and enumerators of a build come from. */
#ifndef LIBS_NCCL_ABI_H
#define LIBS_NCCL_ABI_H

#include "libs/nccl/build.h"

/* 22809 is 2.28.9. */
bool nccl_read_version(const struct binary *binary, uint32_t *version);

/* Makes every field and constant absent. */
void nccl_abi_clear(struct nccl_abi *abi);

enum nccl_dwarf {
	NCCL_DWARF_READ,
	NCCL_DWARF_MISSING,    /* or too damaged to describe NCCL's structs */
	NCCL_DWARF_UNFAMILIAR, /* `what` then names the struct or the enumerator */
};

enum nccl_dwarf nccl_abi_from_dwarf(const struct binary *binary, uint32_t version,
				    struct nccl_abi *abi, struct error *what);

/* Returns false unless exactly this version is in the table. */
bool nccl_abi_from_table(uint32_t version, struct nccl_abi *abi);

#endif
