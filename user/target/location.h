/* Where in a program's source a call was made. This parses untrusted files: confine it. */
#ifndef TARGET_LOCATION_H
#define TARGET_LOCATION_H

#include "target/binary.h"

enum { LOCATION_TEXT_BYTES = 512 };

/* What is not known is "" or 0. It has no pointer, so another process can fill it in. */
struct location {
	uint64_t offset; /* of the return address, in the file */
	char symbol[LOCATION_TEXT_BYTES], file[LOCATION_TEXT_BYTES];
	int line;
};

/* Both take locations in the order of their offsets, and pass over any that follows no call. */
void location_add_symbols(const struct binary *binary, struct location *locations, size_t count);

/* Can take seconds. For a call in an inlined function, it replaces the symbol by that one's. */
void location_add_lines(const struct binary *binary, struct location *locations, size_t count);

#endif
