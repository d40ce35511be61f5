/*
 * What commbpf reads in machine code; each architecture has one file that implements this.
 *
 * The kernel emulates a few instructions within the probe's own trap and single-steps the rest
 * at about four times the cost, so these functions look for emulated ones.
 */
#ifndef TARGET_MACHINE_H
#define TARGET_MACHINE_H

#include "target/binary.h"

extern const unsigned machine_elf_type;

#define ANY_VALUE UINT64_MAX

struct call_site {
	uint64_t address;
	/* Bit n is set if the chosen argument can be n. ANY_VALUE if it is not a small constant. */
	uint64_t values;
};

typedef VECTOR(struct call_site) call_site_list;

/*
 * Appends the direct calls and tail calls to `callee`, with what each passes as the argument
 * of this index. Returns false if `caller` cannot be decoded from end to end.
 */
bool machine_list_calls(const struct symbol *caller, uint64_t callee, unsigned argument,
			call_site_list *sites);

struct store_site {
	uint64_t address;
	uint32_t value;
	unsigned base; /* which of the registers that calls preserve, in the order of pt_regs */
};

typedef VECTOR(struct store_site) store_site_list;

/*
 * Appends the stores to the member at this offset of a struct. Returns false unless every one
 * stores a 32-bit constant through a register that calls preserve.
 */
bool machine_list_stores(const struct symbol *function, uint32_t offset, store_site_list *sites);

/*
 * The cheapest address that every call of the function passes once, with its arguments still
 * in their registers. That is its entry if no emulated instruction will do.
 */
uint64_t machine_entry_site(const struct symbol *function);

/* The same, with the stack pointer unchanged too, for arguments that are on the stack. */
uint64_t machine_entry_site_with_stack(const struct symbol *function);

/* Finds the offset of the 32-bit member in a function that does `*out = object->member`. */
bool machine_copied_member(const struct symbol *function, uint32_t *offset);

/* Finds the 32-bit constant in a function that does `*out = CONSTANT`. */
bool machine_stored_constant(const struct symbol *function, uint32_t *value);

#endif
