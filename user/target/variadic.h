/* Where a variadic function's arguments can be read. Each architecture's folder implements it. */
#ifndef TARGET_VARIADIC_H
#define TARGET_VARIADIC_H

#include "target/binary.h"

enum { VARIADIC_ARGUMENTS = 6 };

/* Offsets count from the stack pointer at the site, and registers as in pt_regs. */
struct variadic_site {
	uint64_t address;
	struct {
		bool on_stack;
		uint32_t at;
	} arguments[VARIADIC_ARGUMENTS]; /* that came in registers. The last is on the stack. */
	uint32_t doubles_at;		 /* those that came in registers */
	uint32_t others_at;		 /* all that came on the stack */
};

/*
 * A probe cannot read the registers that hold doubles, so this finds an address that every call
 * passes once, after the prologue has stored them. `ints` has a bit for each argument of 32 bits.
 */
bool machine_variadic_site(const struct symbol *function, unsigned ints,
			   struct variadic_site *site);

#endif
