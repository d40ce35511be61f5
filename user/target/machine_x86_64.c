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

static const ZydisRegister saved_registers[] = {
	ZYDIS_REGISTER_R15, ZYDIS_REGISTER_R14, ZYDIS_REGISTER_R13,
	ZYDIS_REGISTER_R12, ZYDIS_REGISTER_RBP, ZYDIS_REGISTER_RBX,
};

enum { ALL_ARGUMENTS = (1 << ARRAY_SIZE(argument_registers)) - 1 };

/* An operand in memory, at a register other than the stack's plus a constant. */
struct member {
	ZydisRegister base; /* or none */
	int64_t offset;
	bool written;
	bool moved; /* 32 bits of it, by a plain move: to or from `other`, or from `constant` */
	ZydisRegister other;
};

struct instruction {
	uint64_t address;
	uint64_t target; /* of a direct call or jump */
	bool calls, jumps, falls_through, emulated, pads, moves_stack;
	unsigned overwrites; /* bits by argument */
	int sets;	     /* the argument that it sets to `constant` */
	uint64_t constant;
	struct member member;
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
	} else if (decoded->mnemonic == ZYDIS_MNEMONIC_XOR &&
		   argument_in(to) == argument_in(from)) {
		instruction->sets = argument_in(to);
	}
}

static struct member describe_member(const ZydisDecodedInstruction *decoded,
				     const ZydisDecodedOperand *operands)
{
	for (int i = 0; i < MIN(decoded->operand_count_visible, 2); i++) {
		const ZydisDecodedOperand *memory = &operands[i], *other = &operands[!i];

		if (memory->type != ZYDIS_OPERAND_TYPE_MEMORY || memory->mem.index ||
		    memory->mem.base == ZYDIS_REGISTER_RSP ||
		    memory->mem.base == ZYDIS_REGISTER_RIP)
			continue;

		bool moved = decoded->mnemonic == ZYDIS_MNEMONIC_MOV && memory->size == 32;

		return (struct member){
			.base = memory->mem.base,
			.offset = memory->mem.disp.value,
			.written = memory->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE,
			.moved = moved,
			.other = moved && other->type == ZYDIS_OPERAND_TYPE_REGISTER
					 ? other->reg.value
					 : ZYDIS_REGISTER_NONE,
		};
	}
	return (struct member){ 0 };
}

static bool stores_constant(const struct member *member)
{
	return member->written && member->moved && !member->other;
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
		.member = describe_member(decoded, operands),
	};

	if ((instruction.calls || instruction.jumps) &&
	    operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		instruction.target = address + decoded->length + operands[0].imm.value.u;
	instruction.emulated =
		instruction.target || (decoded->mnemonic == ZYDIS_MNEMONIC_PUSH &&
				       operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER);
	for (int i = 0; i < decoded->operand_count; i++) {
		if (!(operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		if (argument_in(&operands[i]) != NO_ARGUMENT)
			instruction.overwrites |= 1u << argument_in(&operands[i]);
		instruction.moves_stack |= operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
					   operands[i].reg.value == ZYDIS_REGISTER_RSP;
	}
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

bool machine_list_stores(const struct symbol *function, uint32_t offset, store_site_list *sites)
{
	instruction_list code = decode(function);
	bool usable = code.count;

	vector_for_each(&code, instruction) {
		const struct member *member = &instruction->member;
		unsigned base = 0;

		if (!member->written || member->offset != offset)
			continue;
		while (base < ARRAY_SIZE(saved_registers) && saved_registers[base] != member->base)
			base++;
		usable &= stores_constant(member) && base < ARRAY_SIZE(saved_registers);
		vector_push(sites, { instruction->address, instruction->constant, base });
	}
	free(code.items);
	return usable;
}

static uint64_t entry_site(const struct symbol *function, bool needs_stack)
{
	instruction_list code = decode(function);
	uint64_t site = function->address;

	vector_for_each(&code, instruction) {
		if (instruction->emulated)
			site = instruction->address;
		if (instruction->emulated || instruction->overwrites ||
		    !instruction->falls_through || (needs_stack && instruction->moves_stack))
			break;
	}
	/* A loop through the site would count one call many times. */
	vector_for_each(&code, instruction)
		if (instruction->target > function->address && instruction->target <= site)
			site = function->address;
	free(code.items);
	return site;
}

uint64_t machine_entry_site(const struct symbol *function)
{
	return entry_site(function, false);
}

uint64_t machine_entry_site_with_stack(const struct symbol *function)
{
	return entry_site(function, true);
}

/* Compilers put an instruction or two, such as the setting of the result, between the moves. */
static bool is_copied_out(const struct instruction *load, const struct instruction *end)
{
	for (const struct instruction *next = load + 1; next < end && next <= load + 3; next++) {
		if (next->calls || next->jumps || !next->falls_through)
			break;
		if (next->member.moved && next->member.other == load->member.other)
			return next->member.written && !next->member.offset;
	}
	return false;
}

bool machine_copied_member(const struct symbol *function, uint32_t *offset)
{
	instruction_list code = decode(function);
	int found = 0;

	vector_for_each(&code, load) {
		const struct member *member = &load->member;

		if (!member->moved || member->written || member->offset <= 0 ||
		    !is_copied_out(load, code.items + code.count))
			continue;
		found += !found || *offset != member->offset;
		*offset = member->offset;
	}
	free(code.items);
	return found == 1;
}

bool machine_stored_constant(const struct symbol *function, uint32_t *value)
{
	instruction_list code = decode(function);
	bool found = false;

	vector_for_each(&code, instruction)
		if (stores_constant(&instruction->member) && !instruction->member.offset &&
		    !found) {
			*value = instruction->constant;
			found = true;
		}
	free(code.items);
	return found;
}
