/* x86-64 code, decoded into the few facts that commbpf asks of it. */
#ifndef TARGET_X86_64_INSTRUCTIONS_H
#define TARGET_X86_64_INSTRUCTIONS_H

#include <Zydis/Zydis.h>

#include "target/machine.h"

enum { NO_ARGUMENT = -1 };

/* An operand in memory, at a register other than the stack's plus a constant. */
struct member {
	ZydisRegister base; /* or none */
	int64_t offset;
	bool written;
	bool moved;	/* 32 bits of it, by a plain move: to or from `other`, or from `constant` */
	bool sets_flag; /* one byte of it, from `constant` */
	ZydisRegister other;
};

struct instruction {
	uint64_t address;
	uint64_t target;    /* of a direct call or jump */
	uint64_t slot;	    /* of one through a pointer at a fixed address */
	uint64_t reference; /* a fixed address that it puts in a register */
	bool calls, jumps, returns, falls_through, emulated, pads, moves_stack;
	unsigned overwrites; /* bits by argument */
	int sets;	     /* the argument that it sets to `constant` */
	uint64_t constant;
	struct member member;
};

typedef VECTOR(struct instruction) instruction_list;

/* `operands` has room for ZYDIS_MAX_OPERAND_COUNT. */
bool x86_decode_one(const uint8_t *bytes, size_t available, ZydisDecodedInstruction *decoded,
		    ZydisDecodedOperand *operands);

/* All or nothing, since a probe in the middle of an instruction would corrupt the target. */
instruction_list x86_decode(const struct symbol *function);

/* Where the jump lands, or NULL if that is outside the function. */
const struct instruction *x86_landing(const instruction_list *code, const struct instruction *jump);

/* Whether a jump can be to another function. `code` begins where the jump's own does, or before. */
bool x86_may_leave(const instruction_list *code, const struct instruction *jump);

/* As machine_entry_site(), for a function that is within `code`. */
uint64_t x86_entry_site(const instruction_list *code, const struct symbol *function,
			bool needs_stack);

/*
 * The code that a call or a jump to `target` runs, past any stub that leads through the GOT.
 * Returns 0 if that is in another file.
 */
uint64_t x86_past_stub(const struct binary *binary, uint64_t target);

#endif
