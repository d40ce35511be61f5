/*
 * What commbpf reads in machine code; each architecture has a folder that implements this.
 *
 * The kernel emulates a few instructions within the probe's own trap and single-steps the rest
 * at about four times the cost, so these functions look for emulated ones.
 */
#ifndef TARGET_MACHINE_H
#define TARGET_MACHINE_H

#include "epilogue.h"
#include "target/binary.h"
#include "unwinding.h"

extern const unsigned machine_elf_type, machine_tls_module_relocation;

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
 * stores a constant of 8 or 32 bits through a register that calls preserve.
 */
bool machine_list_stores(const struct symbol *function, uint32_t offset, store_site_list *sites);

/*
 * The cheapest address that every call of the function passes once, with its arguments still
 * in their registers. That is its entry if no emulated instruction will do.
 */
uint64_t machine_entry_site(const struct symbol *function);

/* The same, with the stack pointer unchanged too, for arguments that are on the stack. */
uint64_t machine_entry_site_with_stack(const struct symbol *function);

struct exit_site {
	uint64_t address;
	bool returns; /* or else it jumps to code that cannot be probed, and that will */
	union epilogue epilogue;
};

typedef VECTOR(struct exit_site) exit_site_list;

/*
 * Appends the places where a call of the function ends, following tail jumps. At each, the stack
 * pointer is as it was at the entry. Returns false if there are others that cannot be probed.
 */
bool machine_list_exits(const struct binary *binary, const struct symbol *function,
			exit_site_list *sites);

/* The same, but where it can, a site lies on an emulated instruction short of the return. It also
 * gives the entry's site, as machine_entry_site_with_stack() would. */
bool machine_list_early_exits(const struct binary *binary, const struct symbol *function,
			      uint64_t *entry, exit_site_list *sites);

bool machine_is_emulated(const struct binary *binary, uint64_t address);

/* commbpf's own functions, which do nothing. It probes their entries to learn what a trap costs. */
void machine_emulated_specimen(void);
void machine_stepped_specimen(void);

/* Appends the addresses that the function, and those that it calls directly, take. */
typedef VECTOR(uint64_t) address_list;
void machine_list_references(const struct binary *binary, const struct symbol *function,
			     address_list *addresses);

/* Appends the calls and tail calls in `caller` that reach `callee`, if only through the GOT. */
void machine_list_linked_calls(const struct binary *binary, const struct symbol *caller,
			       uint64_t callee, address_list *sites);

/* Whether the bytes before the address can be a call. */
bool machine_follows_call(const struct binary *binary, uint64_t address);

typedef VECTOR(struct unwind_rule) unwind_rule_list;

/* Appends a rule for each call for which the unwinding tables have a simple one. */
void machine_list_unwind_rules(const struct binary *binary, const address_list *calls,
			       unwind_rule_list *rules);

enum { MOST_STEPS = 4 };

/* The way to a value: from the start, add an offset and load, `steps` times. */
struct way {
	bool in_file; /* the first offset is an address in the file, not one from the argument */
	unsigned steps;
	int64_t offsets[MOST_STEPS];
};

/* How to call a getter, which is `int get(handle, &result)` or `int get(handle)`. */
struct getter_call {
	enum { HANDLE_POINTS_TO_OBJECT, HANDLE_IS_CODE, HANDLE_POINTS_TO_CODE } handle;
	uint32_t code;
	bool returns_result;
};

/* Finds the shortest way by which the getter comes to its result. Fails if two are as short. */
bool machine_follow_getter(const struct binary *binary, const struct symbol *getter,
			   struct getter_call call, struct way *way);

/* Finds the offset of the 32-bit member in a function that does `*out = object->member`. */
bool machine_copied_member(const struct symbol *function, uint32_t *offset);

/* Finds the first 32-bit member that the function loads as the argument of this index. */
bool machine_passed_member(const struct symbol *function, unsigned argument, uint32_t *offset);

/* Finds the 32-bit constant in a function that does `*out = CONSTANT`. */
bool machine_stored_constant(const struct symbol *function, uint32_t *value);

#endif
