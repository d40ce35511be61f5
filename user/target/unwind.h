/* Steps from a frame to its caller's, by a file's unwinding tables and a copy of the stack. */
#ifndef TARGET_UNWIND_H
#define TARGET_UNWIND_H

#include <elfutils/libdw.h>

#include "target/registers.h"

struct stack_copy {
	uint64_t address;
	const uint8_t *data;
	size_t bytes;
};

bool stack_copy_read(const struct stack_copy *stack, uint64_t address, size_t bytes,
		     uint64_t *value);

enum unwound { UNWOUND_CALLER, UNWOUND_ALL, UNWOUND_LOST };

/*
 * `address` is the file's own, and lies within the instruction that the frame is at. Nothing is
 * guessed: without the tables, or without a register that they need, the way is lost.
 */
enum unwound unwind_step(Dwarf_CFI *tables, uint64_t address, const struct stack_copy *stack,
			 struct registers *registers, bool *was_interrupted);

#endif
