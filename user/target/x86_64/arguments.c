/*
 * A function that will need an argument after a call keeps it in a preserved register or on its
 * stack. This follows the copies along every path from the entry, and believes only the places on
 * which all paths agree.
 */
#include <string.h>

#include "target/registers.h"
#include "target/x86_64/instructions.h"

enum { GENERAL = 16, RSP = 7, IN_REGISTERS = 6, MOST_SLOTS = 32, MOST_INSTRUCTIONS = 16384 };
enum { WORD = 8, FARTHEST = 1 << 24 };

struct value {
	enum { OTHER, ARGUMENT, STACK_ADDRESS } kind;
	int32_t number; /* of the argument, or the distance from the frame's canonical address */
	int32_t bytes;
};

static const struct value nothing;

struct knowledge {
	bool reached;
	struct value registers[GENERAL];
	struct slot {
		int32_t at;
		struct value value;
	} slots[MOST_SLOTS];
};

/* As DWARF numbers it, or -1. */
static int number_of(ZydisRegister part)
{
	static const int8_t numbers[GENERAL] = { 0, 2, 1,  3,  7,  6,  4,  5,
						 8, 9, 10, 11, 12, 13, 14, 15 };
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);

	return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15
		       ? numbers[whole - ZYDIS_REGISTER_RAX]
		       : -1;
}

static struct value moved_by(struct value address, int64_t distance)
{
	if (address.kind != STACK_ADDRESS || distance < -FARTHEST || distance > FARTHEST ||
	    abs(address.number) > FARTHEST)
		return nothing;
	address.number += distance;
	return address;
}

static struct value address_of(const struct knowledge *known, const ZydisDecodedOperand *operand)
{
	int base = number_of(operand->mem.base);

	if (base < 0 || operand->mem.index)
		return nothing;
	return moved_by(known->registers[base], operand->mem.disp.value);
}

static struct value narrowed(struct value value, int bytes)
{
	if (bytes < (value.kind == ARGUMENT ? 4 : WORD))
		return nothing;
	value.bytes = MIN(value.bytes, bytes);
	return value;
}

static struct value load(const struct knowledge *known, const ZydisDecodedOperand *operand)
{
	struct value found = nothing;

	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && number_of(operand->reg.value) >= 0)
		found = known->registers[number_of(operand->reg.value)];
	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
		struct value address = address_of(known, operand);

		for (const struct slot *slot = known->slots; slot < known->slots + MOST_SLOTS;
		     slot++)
			if (address.kind && slot->value.kind && slot->at == address.number)
				found = slot->value;
	}
	return narrowed(found, operand->size / 8);
}

static void store_at(struct knowledge *known, struct value address, int bytes, struct value value)
{
	struct slot *spare = NULL;

	if (address.kind != STACK_ADDRESS)
		return;
	for (struct slot *slot = known->slots; slot < known->slots + MOST_SLOTS; slot++) {
		if (slot->at < address.number + bytes &&
		    address.number < slot->at + slot->value.bytes)
			*slot = (struct slot){ 0 };
		if (!slot->value.kind)
			spare = spare ?: slot;
	}
	if (spare && value.kind == ARGUMENT)
		*spare = (struct slot){ address.number, value };
}

static void store(struct knowledge *known, const ZydisDecodedOperand *operand, struct value value)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && number_of(operand->reg.value) >= 0)
		known->registers[number_of(operand->reg.value)] = value;
	else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
		store_at(known, address_of(known, operand), operand->size / 8, value);
}

static void forget_outputs(struct knowledge *known, const ZydisDecodedInstruction *decoded,
			   const ZydisDecodedOperand *operands)
{
	for (int i = decoded->operand_count; i--;)
		if (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			store(known, &operands[i], nothing);
}

static void execute(struct knowledge *known, const ZydisDecodedInstruction *decoded,
		    const ZydisDecodedOperand *operands)
{
	struct value *top = &known->registers[RSP], value;

	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVSXD:
		store(known, &operands[0], load(known, &operands[1]));
		break;
	case ZYDIS_MNEMONIC_PUSH:
		value = load(known, &operands[0]);
		*top = moved_by(*top, -WORD);
		store_at(known, *top, WORD, value);
		break;
	case ZYDIS_MNEMONIC_POP:
		*top = moved_by(*top, WORD);
		store(known, &operands[0], nothing);
		break;
	case ZYDIS_MNEMONIC_LEA:
		/* Whoever is given a slot's address may change it. */
		value = address_of(known, &operands[1]);
		store_at(known, value, 1, nothing);
		store(known, &operands[0], narrowed(value, operands[0].size / 8));
		break;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		value = nothing;
		if (operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
			value = moved_by(load(known, &operands[0]),
					 decoded->mnemonic == ZYDIS_MNEMONIC_ADD
						 ? operands[1].imm.value.s
						 : -operands[1].imm.value.s);
		store(known, &operands[0], value);
		break;
	case ZYDIS_MNEMONIC_CALL:
		for (int i = 0; i < GENERAL; i++)
			if (i != RSP && !(machine_preserved_registers >> i & 1))
				known->registers[i] = nothing;
		/* A callee owns what lies below the stack pointer. */
		store_at(known, moved_by(*top, -FARTHEST / 2), FARTHEST / 2, nothing);
		break;
	default:
		forget_outputs(known, decoded, operands);
	}
}

/* Returns whether `value` had to give something up. */
static bool agree(struct value *value, struct value other)
{
	struct value before = *value;

	if (value->kind != other.kind || value->number != other.number)
		*value = nothing;
	value->bytes = MIN(value->bytes, other.bytes);
	return value->kind != before.kind || value->bytes != before.bytes;
}

static bool merge(struct knowledge *into, const struct knowledge *from)
{
	bool changed = !into->reached;

	if (!into->reached)
		*into = *from;
	for (int i = 0; i < GENERAL; i++)
		changed |= agree(&into->registers[i], from->registers[i]);
	for (struct slot *slot = into->slots; slot < into->slots + MOST_SLOTS; slot++) {
		struct value other = nothing;

		for (int i = 0; slot->value.kind && i < MOST_SLOTS; i++)
			if (from->slots[i].value.kind && from->slots[i].at == slot->at)
				other = from->slots[i].value;
		changed |= agree(&slot->value, other);
	}
	return changed;
}

static struct knowledge at_entry(void)
{
	static const int passed_in[IN_REGISTERS] = { 5, 4, 1, 2, 8, 9 };
	struct knowledge known = { true, .registers[RSP] = { STACK_ADDRESS, -WORD, WORD } };

	for (int i = 0; i < MOST_ARGUMENTS; i++) {
		struct value argument = { ARGUMENT, i, WORD };

		if (i < IN_REGISTERS)
			known.registers[passed_in[i]] = argument;
		else
			known.slots[i] = (struct slot){ (i - IN_REGISTERS) * WORD, argument };
	}
	return known;
}

static struct knowledge after(const struct symbol *function, const struct instruction *instruction,
			      struct knowledge known)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	uint64_t into = instruction->address - function->address;
	ZydisDecodedInstruction decoded;

	if (x86_decode_one(function->bytes + into, function->size - into, &decoded, operands))
		execute(&known, &decoded, operands);
	return known;
}

/* Other calls that never return show by unrelated code after them, with another stack pointer. */
static bool may_follow(const struct instruction *instruction, const struct knowledge *known,
		       const struct knowledge *next)
{
	return !instruction->calls || !next->reached ||
	       next->registers[RSP].number == known->registers[RSP].number;
}

/* Fills in what is known before each instruction. Returns false if a jump's target is unknown. */
static bool propagate(const struct symbol *function, const instruction_list *code,
		      struct knowledge *before)
{
	VECTOR(size_t) pending = { 0 };
	bool followed = true;

	before[0] = at_entry();
	vector_push(&pending, 0);
	while (followed && pending.count) {
		size_t index = pending.items[--pending.count];
		const struct instruction *instruction = &code->items[index];
		const struct instruction *landing = x86_landing(code, instruction);
		struct knowledge known = after(function, instruction, before[index]);

		followed = !instruction->jumps || instruction->target || instruction->slot ||
			   known.registers[RSP].number == -WORD;
		if (instruction->falls_through && index + 1 < code->count &&
		    may_follow(instruction, &known, &before[index + 1]) &&
		    merge(&before[index + 1], &known))
			vector_push(&pending, index + 1);
		if (landing && merge(&before[landing - code->items], &known))
			vector_push(&pending, landing - code->items);
	}
	free(pending.items);
	return followed;
}

static void offer(struct argument_place *places, struct value value, struct argument_place place)
{
	place.bytes = value.bytes;
	if (value.kind == ARGUMENT && value.bytes > places[value.number].bytes)
		places[value.number] = place;
}

static bool never_returns(const struct binary *binary, const struct instruction *call)
{
	enum { STUB_BYTES = 16 };
	static const char *const names[] = { "__assert_fail", "__stack_chk_fail", "abort",
					     "exit",	      "_Unwind_Resume",	  "__cxa_throw" };
	struct symbol stub = { "", call->target, STUB_BYTES, NULL };
	const char *name = NULL;
	uint64_t available;

	stub.bytes = binary_bytes_at(binary, stub.address, &available);
	if (available < STUB_BYTES)
		return false;

	instruction_list code = x86_decode(&stub);

	/* An endbr64 may come first. */
	for (size_t i = 0; i < MIN(code.count, 2); i++)
		if (code.items[i].jumps && code.items[i].slot)
			name = binary_stub_slot_name(binary, code.items[i].slot);
	free(code.items);
	for (size_t i = 0; name && i < ARRAY_SIZE(names); i++)
		if (strcmp(name, names[i]) == 0)
			return true;
	return false;
}

void machine_place_arguments(const struct binary *binary, const struct symbol *function,
			     uint64_t return_address, struct argument_place places[MOST_ARGUMENTS])
{
	instruction_list code = x86_decode(function);
	struct knowledge *before = NULL;
	size_t call = 0;

	memset(places, 0, MOST_ARGUMENTS * sizeof(*places));
	vector_for_each(&code, instruction)
		if (instruction->calls && never_returns(binary, instruction))
			instruction->falls_through = false;
	while (call + 1 < code.count && code.items[call + 1].address != return_address)
		call++;
	if (call + 1 < code.count && code.count <= MOST_INSTRUCTIONS && code.items[call].calls)
		before = must(calloc(code.count, sizeof(*before)));
	if (before && propagate(function, &code, before)) {
		struct knowledge known = after(function, &code.items[call], before[call]);

		for (int i = 0; i < GENERAL; i++)
			offer(places, known.registers[i],
			      (struct argument_place){ IN_REGISTER, .at = i });
		for (const struct slot *slot = known.slots; slot < known.slots + MOST_SLOTS; slot++)
			offer(places, slot->value,
			      (struct argument_place){ ON_STACK, .at = slot->at });
	}
	free(before);
	free(code.items);
}
