/* Struct layouts and enumerators, from a file's DWARF. */
#ifndef TARGET_DEBUGINFO_H
#define TARGET_DEBUGINFO_H

#include "target/binary.h"

struct member_query {
	const char *type;
	/* "a.b", through anonymous members too; "a[]" is its first element; "" is the whole struct
	 */
	const char *path;

	bool answered;		   /* the struct was seen */
	uint64_t bit_offset, bits; /* no bits: the struct lacks the member */
};

struct enumerator_query {
	const char *name;
	bool required; /* the search may end without one that is not */

	bool found;
	uint64_t value;
};

struct debuginfo_queries {
	struct member_query *members;
	size_t member_count;
	struct enumerator_query *enumerators;
	size_t enumerator_count;
};

/* Answers what it can, from the top-level types of this very file. */
void debuginfo_answer(const struct binary *binary, const struct debuginfo_queries *queries);

#endif
