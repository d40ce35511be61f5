/* Follows the arguments through a variadic function's first, straight stretch of code. */
#include "target/variadic.h"

#include "target/x86_64/instructions.h"

enum { DOUBLES = 8, DOUBLE_BYTES = 16, MOST_COPIES = 32, LARGEST_FRAME = 1 << 20 };

/* In the order of pt_regs, in which the first six are those that calls preserve. */
enum { R15, R14, R13, R12, RBP, RBX, R11, R10, R9, R8, RAX, RCX, RDX, RSI, RDI, RSP, REGISTERS };

static const ZydisRegister registers[REGISTERS] = {
	ZYDIS_REGISTER_R15, ZYDIS_REGISTER_R14, ZYDIS_REGISTER_R13, ZYDIS_REGISTER_R12,
	ZYDIS_REGISTER_RBP, ZYDIS_REGISTER_RBX, ZYDIS_REGISTER_R11, ZYDIS_REGISTER_R10,
	ZYDIS_REGISTER_R9,  ZYDIS_REGISTER_R8,	ZYDIS_REGISTER_RAX, ZYDIS_REGISTER_RCX,
	ZYDIS_REGISTER_RDX, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSP,
};

struct value {
	enum { OTHER, ARGUMENT, DOUBLE, STACK_ADDRESS } kind;
	int64_t number; /* of an address, its distance from the stack pointer at the entry */
	unsigned bytes; /* that are known, from the low end */
};

struct frame {
	bool double_changed[DOUBLES];
	struct value registers[REGISTERS];
	struct copy {
		int64_t at;
		struct value value;
	} copies[MOST_COPIES];
	size_t copy_count;
};

/* Returns REGISTERS if it is part of none. */
static unsigned register_in(ZydisRegister part)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
	unsigned index = 0;

	while (index < REGISTERS && registers[index] != whole)
		index++;
	return index;
}

static struct value held_in(const struct frame *frame, ZydisRegister part)
{
	unsigned index = register_in(part);

	return index < REGISTERS ? frame->registers[index] : (struct value){ OTHER, 0, 0 };
}

/* Returns DOUBLES or more if it passes none. */
static unsigned double_in(ZydisRegister part)
{
	return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part) -
	       ZYDIS_REGISTER_ZMM0;
}

static struct value address_of(const struct frame *frame, const ZydisDecodedOperand *memory)
{
	struct value base = held_in(frame, memory->mem.base);

	if (base.kind != STACK_ADDRESS || memory->mem.index)
		return (struct value){ OTHER, 0, 0 };
	return (struct value){ STACK_ADDRESS, base.number + memory->mem.disp.value, 8 };
}

static struct value value_of(const struct frame *frame, const ZydisDecodedOperand *operand)
{
	struct value value = { OTHER, 0, 0 };

	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER || operand->size < 32)
		return value;

	struct value held = held_in(frame, operand->reg.value);
	unsigned vector = double_in(operand->reg.value);

	if (held.kind == ARGUMENT || (held.kind == STACK_ADDRESS && operand->size == 64))
		value = (struct value){ held.kind, held.number,
					MIN(held.bytes, operand->size / 8u) };
	else if (vector < DOUBLES && !frame->double_changed[vector])
		value = (struct value){ DOUBLE, vector, DOUBLE_BYTES };
	return value;
}

static void store(struct frame *frame, int64_t at, unsigned bytes, struct value value)
{
	for (struct copy *copy = frame->copies; copy < frame->copies + frame->copy_count; copy++)
		if (at < copy->at + copy->value.bytes && copy->at < at + bytes)
			copy->value.kind = OTHER;
	if (value.kind != OTHER && frame->copy_count < MOST_COPIES)
		frame->copies[frame->copy_count++] = (struct copy){ at, value };
}

static void assign(struct frame *frame, const ZydisDecodedOperand *to, struct value value)
{
	if (to->type == ZYDIS_OPERAND_TYPE_MEMORY) {
		struct value address = address_of(frame, to);

		if (address.kind == STACK_ADDRESS)
			store(frame, address.number, to->size / 8, value);
	} else if (to->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		unsigned index = register_in(to->reg.value);

		if (index < REGISTERS)
			frame->registers[index] = value;
		else if (double_in(to->reg.value) < DOUBLES)
			frame->double_changed[double_in(to->reg.value)] = true;
	}
}

static void run(struct frame *frame, const ZydisDecodedInstruction *decoded,
		const ZydisDecodedOperand *operands)
{
	struct value result = { OTHER, 0, 0 }, *stack = &frame->registers[RSP];

	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
		stack->number -= 8;
		store(frame, stack->number, 8, value_of(frame, &operands[0]));
		return;
	case ZYDIS_MNEMONIC_CALL:
		for (size_t i = R11; i < RSP; i++)
			frame->registers[i] = result;
		for (size_t i = 0; i < DOUBLES; i++)
			frame->double_changed[i] = true;
		return;
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVSXD:
	case ZYDIS_MNEMONIC_MOVAPS:
	case ZYDIS_MNEMONIC_VMOVAPS:
		result = value_of(frame, &operands[1]);
		break;
	case ZYDIS_MNEMONIC_LEA:
		if (operands[0].size == 64)
			result = address_of(frame, &operands[1]);
		break;
	case ZYDIS_MNEMONIC_SUB:
		if (value_of(frame, &operands[0]).kind == STACK_ADDRESS &&
		    operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
			result = value_of(frame, &operands[0]);
			result.number -= operands[1].imm.value.s;
		}
		break;
	default:
		break;
	}
	for (int i = 0; i < decoded->operand_count; i++)
		if (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			assign(frame, &operands[i], i ? (struct value){ OTHER, 0, 0 } : result);
}

static bool holds(struct value value, struct value wanted)
{
	return value.kind == wanted.kind && value.number == wanted.number &&
	       value.bytes >= wanted.bytes;
}

static bool find_on_stack(const struct frame *frame, struct value wanted, uint32_t *at)
{
	for (size_t i = 0; i < frame->copy_count; i++) {
		int64_t offset = frame->copies[i].at - frame->registers[RSP].number;

		if (holds(frame->copies[i].value, wanted) && offset >= 0 &&
		    offset < LARGEST_FRAME) {
			*at = offset;
			return true;
		}
	}
	return false;
}

static bool find_in_register(const struct frame *frame, struct value wanted, uint32_t *at)
{
	for (*at = 0; *at < RSP; ++*at)
		if (holds(frame->registers[*at], wanted))
			return true;
	return false;
}

static bool locate(const struct frame *frame, unsigned ints, struct variadic_site *site)
{
	const struct value *stack = &frame->registers[RSP];

	if (stack->kind != STACK_ADDRESS || stack->number > 0 || stack->number < -LARGEST_FRAME)
		return false;
	site->others_at = sizeof(uint64_t) - stack->number;
	for (unsigned i = 0; i < VARIADIC_ARGUMENTS; i++) {
		struct value wanted = { ARGUMENT, i, ints >> i & 1 ? 4 : 8 };
		uint32_t *at = &site->arguments[i].at;

		site->arguments[i].on_stack =
			i == VARIADIC_ARGUMENTS - 1 || !find_in_register(frame, wanted, at);
		if (site->arguments[i].on_stack && !find_on_stack(frame, wanted, at))
			return false;
	}
	for (unsigned i = 0; i < DOUBLES; i++) {
		uint32_t at;

		if (!find_on_stack(frame, (struct value){ DOUBLE, i, DOUBLE_BYTES }, &at) ||
		    (i && at != site->doubles_at + i * DOUBLE_BYTES))
			return false;
		site->doubles_at = at - i * DOUBLE_BYTES;
	}
	return true;
}

/* The first jump, which skips the storing of doubles if the caller passed none; or NULL. */
static const struct instruction *find_skip(const instruction_list *code)
{
	vector_for_each(code, instruction)
		if (instruction->jumps || !instruction->falls_through)
			return instruction->falls_through && x86_landing(code, instruction) ==
								     instruction + 1 + DOUBLES
				       ? instruction
				       : NULL;
	return NULL;
}

/* From where another jump lands, code can run twice in one call. */
static uint64_t first_landing(const instruction_list *code, const struct instruction *skip)
{
	uint64_t first = UINT64_MAX;

	vector_for_each(code, instruction)
		if (instruction != skip && x86_landing(code, instruction))
			first = MIN(first, instruction->target);
	return first;
}

/* The kernel refuses these prefixes. The call of __tls_get_addr is padded with one. */
static bool takes_probe(const ZydisDecodedInstruction *decoded)
{
	for (int i = 0; i < decoded->raw.prefix_count; i++)
		if ((decoded->raw.prefixes[i].value & 0xf0) != 0x40)
			return false;
	return decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY;
}

bool machine_variadic_site(const struct symbol *function, unsigned ints, struct variadic_site *site)
{
	static const unsigned arguments[] = { RDI, RSI, RDX, RCX, R8, R9 };
	instruction_list code = x86_decode(function);
	const struct instruction *skip = find_skip(&code);
	uint64_t end = skip ? first_landing(&code, skip) : 0;
	struct frame frame = { .registers[RSP] = { STACK_ADDRESS, 0, 8 } };
	bool found = false;

	for (unsigned i = 0; i < VARIADIC_ARGUMENTS; i++)
		frame.registers[arguments[i]] = (struct value){ ARGUMENT, i, 8 };
	vector_for_each(&code, instruction) {
		uint64_t into = instruction->address - function->address;
		struct variadic_site here = { .address = instruction->address };
		ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
		ZydisDecodedInstruction decoded;

		if (instruction->address >= end ||
		    !x86_decode_one(function->bytes + into, function->size - into, &decoded,
				    operands))
			break;
		/* The first place will do, but an emulated instruction further on is cheaper. */
		if (instruction->address >= skip->target && (!found || instruction->emulated) &&
		    takes_probe(&decoded) && locate(&frame, ints, &here)) {
			*site = here;
			found = true;
			if (instruction->emulated)
				break;
		}
		if (instruction != skip && (instruction->jumps || !instruction->falls_through))
			break;
		run(&frame, &decoded, operands);
	}
	free(code.items);
	return found;
}
