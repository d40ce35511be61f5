/* For generate-nccl-layouts: prints what commbpf's own DWARF reader finds in a libnccl. */
#include <stdio.h>

#include "libs/nccl/abi.h"

int main(int count, char **arguments)
{
	struct binary binary;
	struct nccl_abi abi;
	struct error what;
	uint32_t version;

	if (count != 2 || !binary_open(&binary, arguments[1]) ||
	    !nccl_read_version(&binary, &version)) {
		fputs("usage: print-nccl-layout LIBNCCL\n", stderr);
		return 2;
	}
	switch (nccl_abi_from_dwarf(&binary, version, &abi, &what)) {
	case NCCL_DWARF_READ:
		break;
	case NCCL_DWARF_MISSING:
		return 0;
	case NCCL_DWARF_UNFAMILIAR:
		fprintf(stderr, "%s has an unfamiliar %s\n", arguments[1], what.text);
		return 1;
	}
#define X(name, ...) printf("%s %u\n", #name, abi.layout.name);
	NCCL_FIELDS(X)
#undef X
#define X(name, ...) printf("%s %u\n", #name, abi.constants[name]);
	NCCL_CONSTANTS(X)
#undef X
	return 0;
}
