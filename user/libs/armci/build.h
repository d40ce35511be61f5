/* Finds ARMCI in a file, which is usually the program itself, and where its probes go. */
#ifndef LIBS_ARMCI_BUILD_H
#define LIBS_ARMCI_BUILD_H

#include "armci_records.h"
#include "libs/library.h"

enum armci_flavour { ARMCI_UNKNOWN_FLAVOUR, ARMCI_OVER_MPI, ARMCI_OVER_COMEX };

enum { ARMCI_MOST_EXTENTS = 256 };

struct armci_extent {
	uint64_t file_offset, bytes;
};

struct armci_build {
	struct build build;
	struct armci_layout layout;
	enum armci_flavour flavour;

	/* The only code from which ARMCI calls its own functions. None if that is not known. */
	size_t extent_count;
	struct armci_extent extents[ARMCI_MOST_EXTENTS];
};

bool armci_is_in(const struct binary *binary);

bool armci_examine(const struct binary *binary, enum detail detail, struct build *build,
		   struct error *error);

/* Whether a call that returns to this offset in the file can be ARMCI's own. */
bool armci_may_call_from(const struct armci_build *build, uint64_t file_offset);

#endif
