#include <string.h>

#include "target/machine_calls.h"
#include "target/x86_64/instructions.h"

enum { CALL_RELATIVE = 0xe8, THROUGH_RIP = 0x15, STUB_ALIGNMENT = 8, MOST_CALLERS = 32 };

/* The pointer through which a stub of the PLT jumps, or 0 if the code there is none. */
static uint64_t slot_behind(const struct binary *binary, uint64_t address)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;

	for (int i = 0; i < 2; i++) {
		uint64_t available;
		const uint8_t *bytes = binary_bytes_at(binary, address, &available);

		if (!x86_decode_one(bytes, available, &decoded, operands))
			return 0;
		address += decoded.length;
		if (decoded.mnemonic != ZYDIS_MNEMONIC_ENDBR64)
			break;
	}
	if (decoded.mnemonic != ZYDIS_MNEMONIC_JMP ||
	    operands[0].type != ZYDIS_OPERAND_TYPE_MEMORY ||
	    operands[0].mem.base != ZYDIS_REGISTER_RIP)
		return 0;
	return address + operands[0].mem.disp.value;
}

static bool branches(const struct instruction *instruction)
{
	return instruction->calls || instruction->jumps || instruction->returns;
}

/* A result is nearly always tested at once, and the jump on it is emulated. */
static uint64_t site_after(const instruction_list *code, const struct instruction *call)
{
	for (const struct instruction *next = call + 1; next < code->items + code->count; next++)
		if (next->emulated || branches(next))
			return next->address;
	return 0;
}

void machine_list_every_call(const struct binary *binary, const struct symbol *function,
			     call_list *calls)
{
	instruction_list code = x86_decode(function);
	bool follows = false;

	vector_for_each(&code, instruction) {
		uint64_t target = instruction->target;

		follows &= instruction->falls_through;
		if (!instruction->calls)
			continue;
		vector_push(calls, { instruction->address,
				     site_after(&code, instruction),
				     { target, .slot = target ? slot_behind(binary, target)
							      : instruction->slot },
				     follows });
		follows = true;
	}
	free(code.items);
}

/* The addresses of a section that the file holds. */
static struct symbol section_named(const struct binary *binary, const char *name)
{
	GElf_Shdr header;
	size_t names;
	uint64_t available;

	if (elf_getshdrstrndx(binary->elf, &names))
		return (struct symbol){ 0 };
	for (Elf_Scn *section = NULL;
	     (section = binary_next_section(binary, section, SHT_PROGBITS, &header));) {
		const uint8_t *bytes = binary_bytes_at(binary, header.sh_addr, &available);

		if (strcmp(elf_strptr(binary->elf, names, header.sh_name) ?: "", name) == 0)
			return (struct symbol){ name, header.sh_addr,
						MIN(header.sh_size, available), bytes };
	}
	return (struct symbol){ 0 };
}

/* Appends all that a call of one of these can name: the function, its slot and its stubs. */
static void list_operands(const struct binary *binary, const struct callee *callees, size_t count,
			  address_list *operands)
{
	static const char *const tables[] = { ".plt", ".plt.sec", ".plt.got" };

	for (const struct callee *callee = callees; callee < callees + count; callee++) {
		if (callee->address)
			vector_push(operands, callee->address);
		if (callee->slot)
			vector_push(operands, callee->slot);
		if (callee->other_slot)
			vector_push(operands, callee->other_slot);
	}
	for (size_t i = 0; operands->count && i < ARRAY_SIZE(tables); i++) {
		struct symbol table = section_named(binary, tables[i]);

		for (uint64_t at = 0; at < table.size; at += STUB_ALIGNMENT) {
			struct callee stub = { .slot = slot_behind(binary, table.address + at) };

			for (size_t k = 0; k < count; k++)
				if (callee_is(stub, callees[k]))
					vector_push(operands, table.address + at);
		}
	}
}

static void add_caller(const struct binary *binary, uint64_t address, symbol_list *callers)
{
	struct symbol function;

	if (callers->count >= MOST_CALLERS || !binary_function_around(binary, address, &function))
		return;
	vector_for_each(callers, known)
		if (known->address == function.address)
			return;
	vector_push(callers, function);
}

/* Both forms of call end with a byte of their own and a distance. Decoding all would be slow. */
void machine_list_callers(const struct binary *binary, const struct callee *callees, size_t count,
			  symbol_list *callers)
{
	static const uint8_t marks[] = { CALL_RELATIVE, THROUGH_RIP };
	struct symbol text = section_named(binary, ".text");
	address_list operands = { 0 };
	int32_t distance;

	list_operands(binary, callees, count, &operands);
	for (size_t i = 0; operands.count && text.size > sizeof(distance) && i < sizeof(marks);
	     i++) {
		const uint8_t *at = text.bytes, *end = at + text.size - sizeof(distance);

		for (; (at = memchr(at, marks[i], end - at)); at++) {
			uint64_t address = text.address + (at - text.bytes);

			memcpy(&distance, at + 1, sizeof(distance));
			vector_for_each(&operands, operand)
				if (*operand == address + 1 + sizeof(distance) + distance)
					add_caller(binary, address, callers);
		}
	}
	free(operands.items);
}

void machine_list_prologue(const struct symbol *function, address_list *sites)
{
	instruction_list code = x86_decode(function);

	vector_for_each(&code, instruction) {
		if (branches(instruction))
			break;
		if (instruction->emulated)
			vector_push(sites, instruction->address);
	}
	free(code.items);
}
