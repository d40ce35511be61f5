/* All that the loader knows of x86-64. */
#include <Zydis/Zydis.h>
#include <elf.h>

#include "target/machine.h"

const unsigned machine_elf_type = EM_X86_64;

enum { LONGEST_FUNCTION = 1 << 20, NO_ARGUMENT = -1 };

static const ZydisRegister argument_registers[] = {
	ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDX,
	ZYDIS_REGISTER_RCX, ZYDIS_REGISTER_R8,	ZYDIS_REGISTER_R9,
};

enum { ALL_ARGUMENTS = (1 << ARRAY_SIZE(argument_registers)) - 1 };

struct instruction {
	uint64_t address;
	uint64_t target; /* of a direct call or jump */
	bool calls, jumps, falls_through, emulated, pads;
	unsigned overwrites; /* bits by argument */
	int sets;	     /* the argument that it sets to `constant` */
	bool stores;	     /* `constant`, to memory that is not the stack */
	uint64_t constant;
};

typedef VECTOR(struct instruction) instruction_list;

static int argument_in(const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
		return NO_ARGUMENT;

	ZydisRegister whole =
		ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value);

	for (size_t i = 0; i < ARRAY_SIZE(argument_registers); i++)
		if (argument_registers[i] == whole)
			return i;
	return NO_ARGUMENT;
}

static void describe_constant(const ZydisDecodedInstruction *decoded,
			      const ZydisDecodedOperand *operands, struct instruction *instruction)
{
	const ZydisDecodedOperand *to = &operands[0], *from = &operands[1];

	instruction->sets = NO_ARGUMENT;
	if (decoded->operand_count_visible != 2 || to->size < 32)
		return;
	if (decoded->mnemonic == ZYDIS_MNEMONIC_MOV && from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		instruction->constant = from->imm.value.u;
		instruction->sets = argument_in(to);
		instruction->stores = to->type == ZYDIS_OPERAND_TYPE_MEMORY && to->size == 32 &&
				      to->mem.base != ZYDIS_REGISTER_RSP && !to->mem.disp.value;
	} else if (decoded->mnemonic == ZYDIS_MNEMONIC_XOR &&
		   argument_in(to) == argument_in(from)) {
		instruction->sets = argument_in(to);
	}
}

static struct instruction describe(const ZydisDecodedInstruction *decoded,
				   const ZydisDecodedOperand *operands, uint64_t address)
{
	ZydisInstructionCategory category = decoded->meta.category;
	struct instruction instruction = {
		.address = address,
		.calls = category == ZYDIS_CATEGORY_CALL,
		.jumps = category == ZYDIS_CATEGORY_COND_BR || category == ZYDIS_CATEGORY_UNCOND_BR,
		.falls_through =
			category != ZYDIS_CATEGORY_UNCOND_BR && category != ZYDIS_CATEGORY_RET,
		.pads = decoded->mnemonic == ZYDIS_MNEMONIC_NOP,
		.overwrites = category == ZYDIS_CATEGORY_CALL ? ALL_ARGUMENTS : 0,
	};

	if ((instruction.calls || instruction.jumps) &&
	    operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		instruction.target = address + decoded->length + operands[0].imm.value.u;
	instruction.emulated =
		instruction.target || (decoded->mnemonic == ZYDIS_MNEMONIC_PUSH &&
				       operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER);
	for (int i = 0; i < decoded->operand_count; i++)
		if (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
		    argument_in(&operands[i]) != NO_ARGUMENT)
			instruction.overwrites |= 1u << argument_in(&operands[i]);
	describe_constant(decoded, operands, &instruction);
	return instruction;
}

/* All or nothing, since a probe in the middle of an instruction would corrupt the target. */
static instruction_list decode(const struct symbol *function)
{
	instruction_list code = { 0 };
	ZydisDecoder decoder;

	if (!function->bytes || function->size > LONGEST_FUNCTION)
		return code;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (uint64_t at = 0; at < function->size;) {
		ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
		ZydisDecodedInstruction decoded;

		if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, function->bytes + at,
						       function->size - at, &decoded, operands))) {
			free(code.items);
			return (instruction_list){ 0 };
		}
		vector_push(&code, describe(&decoded, operands, function->address + at));
		at += decoded.length;
	}
	return code;
}

static int compare_address(const void *address, const void *instruction)
{
	uint64_t a = *(const uint64_t *)address;
	uint64_t b = ((const struct instruction *)instruction)->address;

	return (a > b) - (a < b);
}

/* Where the jump lands, or NULL if that is outside the function. */
static const struct instruction *landing(const instruction_list *code,
					 const struct instruction *jump)
{
	if (!jump->jumps)
		return NULL;
	return bsearch(&jump->target, code->items, code->count, sizeof(*code->items),
		       compare_address);
}

typedef VECTOR(size_t) index_list;

static void widen(uint64_t *values, size_t index, uint64_t more, index_list *changed)
{
	if (more & ~values[index]) {
		values[index] |= more;
		vector_push(changed, index);
	}
}

/*
 * For each instruction, the values that the argument's register can hold on reaching it.
 * Compilers merge calls that differ only in a constant, so the nearest move is not enough.
 */
static uint64_t *trace_values(const instruction_list *code, int argument)
{
	uint64_t *values = must(calloc(code->count, sizeof(*values)));
	index_list changed = { 0 };

	for (size_t entry = 0; entry < code->count; entry++) {
		/* Code that no direct path reaches is entered from elsewhere, with any value. */
		if (!values[entry] && !code->items[entry].pads)
			widen(values, entry, ANY_VALUE, &changed);
		while (changed.count) {
			size_t index = changed.items[--changed.count];
			const struct instruction *instruction = &code->items[index];
			const struct instruction *target = landing(code, instruction);
			uint64_t after = values[index];

			if (instruction->sets == argument && instruction->constant < 64)
				after = UINT64_C(1) << instruction->constant;
			else if (instruction->overwrites >> argument & 1)
				after = ANY_VALUE;
			if (instruction->falls_through && index + 1 < code->count)
				widen(values, index + 1, after, &changed);
			if (target)
				widen(values, target - code->items, after, &changed);
		}
	}
	free(changed.items);
	return values;
}

bool machine_list_calls(const struct symbol *caller, uint64_t callee, unsigned argument,
			call_site_list *sites)
{
	instruction_list code = decode(caller);

	if (!code.count)
		return false;

	uint64_t *values = trace_values(&code, argument);
	bool usable = true;

	for (size_t i = 0; i < code.count; i++) {
		const struct instruction *instruction = &code.items[i];

		if (instruction->target != callee)
			continue;
		/* A probe on a conditional jump would fire whether or not it is taken. */
		usable &= instruction->calls || !instruction->falls_through;
		vector_push(sites, { instruction->address, values[i] });
	}
	free(values);
	free(code.items);
	return usable;
}

uint64_t machine_entry_site(const struct symbol *function)
{
	instruction_list code = decode(function);
	uint64_t site = function->address;

	vector_for_each(&code, instruction) {
		if (instruction->emulated)
			site = instruction->address;
		if (instruction->emulated || instruction->overwrites || !instruction->falls_through)
			break;
	}
	/* A loop through the site would count one call many times. */
	vector_for_each(&code, instruction)
		if (instruction->target > function->address && instruction->target <= site)
			site = function->address;
	free(code.items);
	return site;
}

bool machine_stored_constant(const struct symbol *function, uint32_t *value)
{
	instruction_list code = decode(function);
	bool found = false;

	vector_for_each(&code, instruction)
		if (instruction->stores && !found) {
			*value = instruction->constant;
			found = true;
		}
	free(code.items);
	return found;
}
