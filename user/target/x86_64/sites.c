/* Places for probes within one function, and what simple functions read and write. */
#include "target/x86_64/instructions.h"

static const ZydisRegister saved_registers[] = {
	ZYDIS_REGISTER_R15, ZYDIS_REGISTER_R14, ZYDIS_REGISTER_R13,
	ZYDIS_REGISTER_R12, ZYDIS_REGISTER_RBP, ZYDIS_REGISTER_RBX,
};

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
			const struct instruction *target = x86_landing(code, instruction);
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
	instruction_list code = x86_decode(caller);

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

static bool stores_constant(const struct member *member)
{
	return member->written && (member->sets_flag || (member->moved && !member->other));
}

bool machine_list_stores(const struct symbol *function, uint32_t offset, store_site_list *sites)
{
	instruction_list code = x86_decode(function);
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

uint64_t x86_entry_site(const instruction_list *code, const struct symbol *function,
			bool needs_stack)
{
	uint64_t site = function->address;

	vector_for_each(code, instruction) {
		if (instruction->address - function->address >= function->size)
			continue;
		if (instruction->emulated)
			site = instruction->address;
		if (instruction->emulated || instruction->overwrites ||
		    !instruction->falls_through || (needs_stack && instruction->moves_stack))
			break;
	}
	/* A loop through the site would count one call many times. */
	vector_for_each(code, instruction)
		if (instruction->target > function->address && instruction->target <= site)
			site = function->address;
	return site;
}

static uint64_t entry_site(const struct symbol *function, bool needs_stack)
{
	instruction_list code = x86_decode(function);
	uint64_t site = x86_entry_site(&code, function, needs_stack);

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
	instruction_list code = x86_decode(function);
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

bool machine_passed_member(const struct symbol *function, unsigned argument, uint32_t *offset)
{
	instruction_list code = x86_decode(function);
	bool found = false;

	vector_for_each(&code, load)
		if (load->member.moved && load->overwrites >> argument & 1 && !found) {
			*offset = load->member.offset;
			found = true;
		}
	free(code.items);
	return found;
}

bool machine_stored_constant(const struct symbol *function, uint32_t *value)
{
	instruction_list code = x86_decode(function);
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
