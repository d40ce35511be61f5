/* Calls and their return addresses. */
#include <dwarf.h>
#include <elfutils/libdw.h>

#include "target/x86_64/instructions.h"

/* As DWARF numbers them. */
enum { FRAME_POINTER = 6, STACK_POINTER = 7 };

enum { SHORTEST_CALL = 2, LONGEST_CALL = 9 };

/* Returns 0 unless a call is there. */
static unsigned call_bytes(const struct binary *binary, uint64_t address)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	uint64_t available;
	const uint8_t *bytes = binary_bytes_at(binary, address, &available);

	return x86_decode_one(bytes, available, &decoded, operands) &&
			       decoded.meta.category == ZYDIS_CATEGORY_CALL
		       ? decoded.length
		       : 0;
}

bool machine_follows_call(const struct binary *binary, uint64_t address)
{
	for (unsigned bytes = SHORTEST_CALL; bytes <= LONGEST_CALL; bytes++)
		if (call_bytes(binary, address - bytes) == bytes)
			return true;
	return false;
}

static bool read_frame_end(Dwarf_Frame *frame, struct unwind_rule *rule)
{
	Dwarf_Op *steps;
	size_t count;

	if (dwarf_frame_cfa(frame, &steps, &count) || count != 1 || steps->atom != DW_OP_bregx)
		return false;
	rule->from_frame_pointer = steps->number == FRAME_POINTER;
	rule->frame_bytes = steps->number2;
	return rule->frame_bytes == steps->number2 &&
	       (rule->from_frame_pointer || steps->number == STACK_POINTER);
}

static bool read_saved_frame_pointer(Dwarf_Frame *frame, struct unwind_rule *rule)
{
	Dwarf_Op room[3], *steps;
	size_t count;

	if (dwarf_frame_register(frame, FRAME_POINTER, room, &steps, &count))
		return false;
	if (!count)
		return true;
	if (count != 2 || steps[0].atom != DW_OP_call_frame_cfa ||
	    steps[1].atom != DW_OP_plus_uconst)
		return false;
	rule->saved_at = -steps[1].number;
	return rule->saved_at == -steps[1].number;
}

void machine_list_unwind_rules(const struct binary *binary, const address_list *calls,
			       unwind_rule_list *rules)
{
	Dwarf_CFI *tables = dwarf_getcfi_elf(binary->elf);

	vector_for_each(calls, call) {
		unsigned bytes = call_bytes(binary, *call);
		struct unwind_rule rule = { 0 };
		Dwarf_Frame *frame = NULL;
		uint64_t offset;

		if (bytes && binary_file_offset(binary, *call, &offset) &&
		    offset + bytes <= UINT32_MAX && !dwarf_cfi_addrframe(tables, *call, &frame) &&
		    read_frame_end(frame, &rule) && read_saved_frame_pointer(frame, &rule)) {
			rule.returns_to = offset + bytes;
			vector_push(rules, rule);
		}
		free(frame);
	}
	dwarf_cfi_end(tables);
}
