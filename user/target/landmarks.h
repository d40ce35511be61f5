/* The functions of a file that are looked for on a thread's stack. It holds no pointer. */
#ifndef TARGET_LANDMARKS_H
#define TARGET_LANDMARKS_H

#include "target/binary.h"

enum { MOST_LANDMARKS = 1280, LANDMARK_NAME_BYTES = 42 };

struct landmark {
	uint64_t file_offset;
	uint32_t bytes;
	uint16_t kind;	   /* the library's own numbering */
	bool is_continued; /* this is where the function jumps to, with other arguments */
	char name[LANDMARK_NAME_BYTES];
};

struct landmarks {
	size_t count;
	struct landmark items[MOST_LANDMARKS];
};

/* A function that is little more than a jump leaves no frame, so its target stands for it. */
void landmarks_add(struct landmarks *landmarks, const struct binary *binary,
		   const struct symbol *function, const char *name, uint16_t kind);

/* One that holds this offset, or NULL. A function's own name comes before a jumper's. */
const struct landmark *landmarks_find(const struct landmarks *landmarks, uint64_t file_offset);

#endif
