/*
 * libdw reads the tables, and this applies their rules. Its own unwinder falls back on guesses,
 * and loses a preserved register that the tables do not mention.
 */
#include "target/unwind.h"

#include <dwarf.h>
#include <string.h>

bool stack_copy_read(const struct stack_copy *stack, uint64_t address, size_t bytes,
		     uint64_t *value)
{
	uint64_t into = address - stack->address;

	*value = 0;
	if (into > stack->bytes || stack->bytes - into < bytes)
		return false;
	memcpy(value, stack->data + into, bytes);
	return true;
}

struct frame {
	const struct stack_copy *stack;
	const struct registers *registers;
	uint64_t canonical;
};

static bool get(const struct frame *frame, uint64_t number, uint64_t plus, uint64_t *value)
{
	if (number >= MOST_REGISTERS || !(frame->registers->known >> number & 1))
		return false;
	*value = frame->registers->values[number] + plus;
	return true;
}

/* Compilers' rules have only one operand. */
static bool apply(const struct frame *frame, const Dwarf_Op *op, uint64_t *value)
{
	switch (op->atom) {
	case DW_OP_call_frame_cfa:
		*value = frame->canonical;
		return true;
	case DW_OP_plus_uconst:
		*value += op->number;
		return true;
	case DW_OP_breg0 ... DW_OP_breg31:
		return get(frame, op->atom - DW_OP_breg0, op->number, value);
	case DW_OP_bregx:
		return get(frame, op->number, op->number2, value);
	case DW_OP_regx:
		return get(frame, op->number, 0, value);
	case DW_OP_deref:
		return stack_copy_read(frame->stack, *value, sizeof(*value), value);
	default:
		return op->atom == DW_OP_stack_value;
	}
}

static bool evaluate(const struct frame *frame, const Dwarf_Op *ops, size_t count, uint64_t *value)
{
	*value = 0;
	for (size_t i = 0; i < count; i++)
		if (!apply(frame, &ops[i], value))
			return false;
	return count;
}

enum rule { RECOVERED, UNMENTIONED, UNRECOVERABLE };

static enum rule recover(const struct frame *frame, Dwarf_Frame *rules, int number, uint64_t *value)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(rules, number, room, &ops, &count))
		return UNRECOVERABLE;
	if (!count)
		return UNMENTIONED;

	uint8_t last = ops[count - 1].atom;

	return evaluate(frame, ops, count, value) &&
			       (last == DW_OP_stack_value || last == DW_OP_regx ||
				stack_copy_read(frame->stack, *value, sizeof(*value), value))
		       ? RECOVERED
		       : UNRECOVERABLE;
}

static enum unwound follow(Dwarf_Frame *rules, const struct stack_copy *stack,
			   struct registers *registers, bool *was_interrupted)
{
	struct frame frame = { stack, registers, 0 };
	struct registers caller = { .known = 1u << machine_stack_register };
	int return_register = dwarf_frame_info(rules, NULL, NULL, was_interrupted);
	uint64_t *top = &caller.values[machine_stack_register];
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(rules, &ops, &count) || !evaluate(&frame, ops, count, top))
		return UNWOUND_LOST;
	frame.canonical = *top;
	switch (recover(&frame, rules, return_register, &caller.pc)) {
	case UNMENTIONED:
		return UNWOUND_ALL;
	case UNRECOVERABLE:
		return UNWOUND_LOST;
	case RECOVERED:
		break;
	}
	for (uint32_t left = machine_preserved_registers; left; left &= left - 1) {
		int number = __builtin_ctz(left);
		uint64_t *value = &caller.values[number];
		enum rule rule = recover(&frame, rules, number, value);

		/* An epilogue has popped it, so its place lies below what was copied. */
		bool is_restored = rule == UNRECOVERABLE &&
				   registers->values[machine_stack_register] == stack->address &&
				   registers->known >> number & 1;

		if (rule == RECOVERED ||
		    ((rule == UNMENTIONED || is_restored) && get(&frame, number, 0, value)))
			caller.known |= 1u << number;
	}
	*registers = caller;
	return caller.pc ? UNWOUND_CALLER : UNWOUND_ALL;
}

enum unwound unwind_step(Dwarf_CFI *tables, uint64_t address, const struct stack_copy *stack,
			 struct registers *registers, bool *was_interrupted)
{
	Dwarf_Frame *rules;

	if (!tables || dwarf_cfi_addrframe(tables, address, &rules))
		return UNWOUND_LOST;

	enum unwound outcome = follow(rules, stack, registers, was_interrupted);

	free(rules);
	return outcome;
}
