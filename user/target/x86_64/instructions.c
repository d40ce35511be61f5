#include "target/x86_64/instructions.h"

#include <elf.h>

const unsigned machine_elf_type = EM_X86_64;
const unsigned machine_tls_module_relocation = R_X86_64_DTPMOD64;

enum { LONGEST_FUNCTION = 1 << 20 };

static const ZydisRegister argument_registers[] = {
	ZYDIS_REGISTER_RDI, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDX,
	ZYDIS_REGISTER_RCX, ZYDIS_REGISTER_R8,	ZYDIS_REGISTER_R9,
};

enum { ALL_ARGUMENTS = (1 << ARRAY_SIZE(argument_registers)) - 1 };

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
	if (instruction->member.sets_flag)
		instruction->constant = from->imm.value.u;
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
			.sets_flag = decoded->mnemonic == ZYDIS_MNEMONIC_MOV && memory->size == 8 &&
				     other->type == ZYDIS_OPERAND_TYPE_IMMEDIATE,
			.other = moved && other->type == ZYDIS_OPERAND_TYPE_REGISTER
					 ? other->reg.value
					 : ZYDIS_REGISTER_NONE,
		};
	}
	return (struct member){ 0 };
}

static struct instruction describe(const ZydisDecodedInstruction *decoded,
				   const ZydisDecodedOperand *operands, uint64_t address)
{
	ZydisInstructionCategory category = decoded->meta.category;
	struct instruction instruction = {
		.address = address,
		.calls = category == ZYDIS_CATEGORY_CALL,
		.jumps = category == ZYDIS_CATEGORY_COND_BR || category == ZYDIS_CATEGORY_UNCOND_BR,
		.returns = category == ZYDIS_CATEGORY_RET,
		.falls_through =
			category != ZYDIS_CATEGORY_UNCOND_BR && category != ZYDIS_CATEGORY_RET,
		.pads = decoded->mnemonic == ZYDIS_MNEMONIC_NOP,
		.overwrites = category == ZYDIS_CATEGORY_CALL ? ALL_ARGUMENTS : 0,
		.member = describe_member(decoded, operands),
	};

	if ((instruction.calls || instruction.jumps) &&
	    operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		instruction.target = address + decoded->length + operands[0].imm.value.u;
	if ((instruction.calls || instruction.jumps) &&
	    operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY &&
	    operands[0].mem.base == ZYDIS_REGISTER_RIP)
		instruction.slot = address + decoded->length + operands[0].mem.disp.value;
	if (decoded->mnemonic == ZYDIS_MNEMONIC_LEA && operands[1].mem.base == ZYDIS_REGISTER_RIP)
		instruction.reference = address + decoded->length + operands[1].mem.disp.value;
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

bool x86_decode_one(const uint8_t *bytes, size_t available, ZydisDecodedInstruction *decoded,
		    ZydisDecodedOperand *operands)
{
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return bytes &&
	       ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, available, decoded, operands));
}

bool machine_is_emulated(const struct binary *binary, uint64_t address)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	uint64_t available;
	const uint8_t *bytes = binary_bytes_at(binary, address, &available);

	return x86_decode_one(bytes, available, &decoded, operands) &&
	       describe(&decoded, operands, address).emulated;
}

instruction_list x86_decode(const struct symbol *function)
{
	instruction_list code = { 0 };

	if (!function->bytes || function->size > LONGEST_FUNCTION)
		return code;
	for (uint64_t at = 0; at < function->size;) {
		ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
		ZydisDecodedInstruction decoded;

		if (!x86_decode_one(function->bytes + at, function->size - at, &decoded,
				    operands)) {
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

const struct instruction *x86_landing(const instruction_list *code, const struct instruction *jump)
{
	if (!jump->jumps)
		return NULL;
	return bsearch(&jump->target, code->items, code->count, sizeof(*code->items),
		       compare_address);
}

uint64_t x86_past_stub(const struct binary *binary, uint64_t target)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	uint64_t at = target, available;
	const uint8_t *bytes = binary_bytes_at(binary, at, &available);

	if (!x86_decode_one(bytes, available, &decoded, operands))
		return 0;
	if (decoded.mnemonic == ZYDIS_MNEMONIC_ENDBR64) {
		at += decoded.length;
		if (!x86_decode_one(bytes + decoded.length, available - decoded.length, &decoded,
				    operands))
			return 0;
	}

	struct instruction first = describe(&decoded, operands, at);

	return first.jumps && first.slot ? binary_slot_target(binary, first.slot) : target;
}
