#include "target/landmarks.h"

#include <stdio.h>
#include <string.h>

#include "target/registers.h"
#include "util/text.h"

enum { LONGEST_JUMPER = 32 };

static void add(struct landmarks *landmarks, const struct binary *binary, const struct symbol *code,
		struct landmark landmark)
{
	landmark.bytes = code->size;
	if (landmarks->count < MOST_LANDMARKS &&
	    binary_file_offset(binary, code->address, &landmark.file_offset))
		landmarks->items[landmarks->count++] = landmark;
}

void landmarks_add(struct landmarks *landmarks, const struct binary *binary,
		   const struct symbol *function, const char *name, uint16_t kind)
{
	struct landmark landmark = { .kind = kind };
	struct symbol target;

	text_copy(landmark.name, sizeof(landmark.name), name, strlen(name));
	if (function->size > LONGEST_JUMPER ||
	    !binary_function_around(binary, machine_jump_target(binary, function), &target)) {
		add(landmarks, binary, function, landmark);
		return;
	}
	landmark.is_continued = true;
	add(landmarks, binary, &target, landmark);
}

const struct landmark *landmarks_find(const struct landmarks *landmarks, uint64_t file_offset)
{
	const struct landmark *found = NULL;

	for (size_t i = 0; i < MIN(landmarks->count, MOST_LANDMARKS); i++) {
		const struct landmark *landmark = &landmarks->items[i];

		if (file_offset - landmark->file_offset < landmark->bytes &&
		    (!found || (found->is_continued && !landmark->is_continued)))
			found = landmark;
	}
	return found;
}
