/*
 * From its last branch on, a call only unwinds its frame and moves its result into place. So a
 * probe on that branch can stand for the return, given the way that the branch must go and what the
 * instructions after it will do:
 *
 *	jne   failed		<- the probe: counts if not taken
 *	add   $0x38, %rsp	   the return address is 8 words up
 *	mov   %ebx, %eax	   the result is in ebx
 *	pop   %rbx
 *	ret
 *
 * A conditional branch also traps when it goes the other way. So none in a loop is taken, and
 * only a few on any one path.
 */
#include "target/x86_64/epilogues.h"

enum { LONGEST_EPILOGUE = 32, MOST_EARLY_SITES = 24, MOST_ON_A_PATH = 2 };

/* In the order of pt_regs. */
static const ZydisRegister registers[] = {
	ZYDIS_REGISTER_R15, ZYDIS_REGISTER_R14, ZYDIS_REGISTER_R13, ZYDIS_REGISTER_R12,
	ZYDIS_REGISTER_RBP, ZYDIS_REGISTER_RBX, ZYDIS_REGISTER_R11, ZYDIS_REGISTER_R10,
	ZYDIS_REGISTER_R9,  ZYDIS_REGISTER_R8,	ZYDIS_REGISTER_RAX, ZYDIS_REGISTER_RCX,
	ZYDIS_REGISTER_RDX, ZYDIS_REGISTER_RSI, ZYDIS_REGISTER_RDI,
};

/* What the instructions from some point to the return will do. */
struct rest {
	int64_t frame_bytes;
	bool from_frame_pointer;
	enum result_place place;
	int64_t result; /* a Zydis register, an offset or a constant */
	int length;
};

struct early_site {
	const struct instruction *at;
	const struct instruction
		*otherwise; /* where a call goes on if it does not return; or NULL */
	union epilogue epilogue;
};

struct plan {
	const struct binary *binary;
	const instruction_list *code;
	uint64_t entry_site;
	struct early_site sites[MOST_EARLY_SITES];
	size_t count;
};

struct operation {
	ZydisDecodedInstruction decoded;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool decode(const struct plan *plan, const struct instruction *at, struct operation *into)
{
	uint64_t available;
	const uint8_t *bytes = binary_bytes_at(plan->binary, at->address, &available);

	return x86_decode_one(bytes, available, &into->decoded, into->operands);
}

static ZydisRegister whole_register(const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
		return ZYDIS_REGISTER_NONE;
	return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value);
}

static bool is_based_on(const ZydisDecodedOperand *operand, ZydisRegister base)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == base &&
	       !operand->mem.index && operand->mem.segment == ZYDIS_REGISTER_SS;
}

/* Each of these turns what holds after an instruction into what holds before it. */

static bool undo_result(const struct operation *operation, struct rest *rest)
{
	const ZydisDecodedOperand *to = &operation->operands[0], *from = &operation->operands[1];
	ZydisMnemonic mnemonic = operation->decoded.mnemonic;

	if (to->size < 32 || whole_register(to) != rest->result)
		return false;
	if (mnemonic == ZYDIS_MNEMONIC_XOR && whole_register(from) == whole_register(to)) {
		rest->place = RESULT_CONSTANT;
		rest->result = 0;
	} else if (mnemonic != ZYDIS_MNEMONIC_MOV) {
		return false;
	} else if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		rest->place = RESULT_CONSTANT;
		rest->result = from->imm.value.s;
	} else if (is_based_on(from, ZYDIS_REGISTER_RSP)) {
		rest->place = RESULT_ON_STACK;
		rest->result = from->mem.disp.value;
	} else {
		rest->result = whole_register(from);
	}
	return true;
}

static bool undo_unwinding(const struct operation *operation, struct rest *rest)
{
	const ZydisDecodedOperand *to = &operation->operands[0], *from = &operation->operands[1];
	ZydisMnemonic mnemonic = operation->decoded.mnemonic;
	bool sets_stack = to->size == 64 && whole_register(to) == ZYDIS_REGISTER_RSP;
	int64_t bytes = sizeof(uint64_t);

	if (rest->from_frame_pointer || operation->decoded.operand_width != 64)
		return false;
	if (mnemonic == ZYDIS_MNEMONIC_LEAVE) {
		rest->from_frame_pointer = true;
	} else if (mnemonic == ZYDIS_MNEMONIC_LEA && sets_stack &&
		   is_based_on(from, ZYDIS_REGISTER_RBP)) {
		rest->from_frame_pointer = true;
		bytes = from->mem.disp.value;
	} else if (mnemonic == ZYDIS_MNEMONIC_ADD && sets_stack &&
		   from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
		bytes = from->imm.value.s;
	} else if (mnemonic != ZYDIS_MNEMONIC_POP || sets_stack) {
		return false;
	}
	rest->frame_bytes += bytes;
	if (rest->place != RESULT_ON_STACK)
		return true;
	rest->result += bytes;
	return !rest->from_frame_pointer;
}

/* A store may be of one of the call's outputs, which the probe would read too soon. */
static bool undo(const struct plan *plan, const struct instruction *at, struct rest *rest)
{
	struct operation operation;
	bool sets_result = false;

	if (++rest->length > LONGEST_EPILOGUE || at->calls || !decode(plan, at, &operation) ||
	    operation.decoded.meta.category == ZYDIS_CATEGORY_SYSCALL ||
	    operation.decoded.meta.category == ZYDIS_CATEGORY_INTERRUPT ||
	    operation.decoded.mnemonic == ZYDIS_MNEMONIC_UD2)
		return false;
	for (int i = 0; i < operation.decoded.operand_count; i++) {
		const ZydisDecodedOperand *operand = &operation.operands[i];

		if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY ||
		    (rest->from_frame_pointer && whole_register(operand) == ZYDIS_REGISTER_RBP))
			return false;
		sets_result |= rest->place == RESULT_IN_REGISTER &&
			       whole_register(operand) == rest->result;
	}
	if (sets_result)
		return !at->moves_stack && undo_result(&operation, rest);
	return !at->moves_stack || undo_unwinding(&operation, rest);
}

static bool pack(struct rest rest, union epilogue *epilogue)
{
	if (rest.place == RESULT_IN_REGISTER) {
		size_t number = 0;

		while (number < ARRAY_SIZE(registers) && registers[number] != rest.result)
			number++;
		if (number == ARRAY_SIZE(registers))
			return false;
		rest.place = rest.result == ZYDIS_REGISTER_RAX ? RESULT_AS_RETURNED : rest.place;
		rest.result = rest.place ? number : 0;
	}
	*epilogue = (union epilogue){ .bits = 0 };
	epilogue->from_frame_pointer = rest.from_frame_pointer;
	epilogue->frame_words = rest.frame_bytes / 8;
	epilogue->result_place = rest.place;
	epilogue->result = rest.result;
	return rest.frame_bytes == 8L * epilogue->frame_words && rest.result == epilogue->result;
}

/* The stack protector's test goes the other way only to end the process. */
static bool is_guard(const struct plan *plan, const struct instruction *branch)
{
	enum { CANARY_AT = 0x28, NEAR = 3 };
	struct operation operation;

	if (!branch->jumps || !branch->falls_through)
		return false;
	for (const struct instruction *at = branch; at > plan->code->items && branch - at < NEAR;) {
		if ((--at)->jumps || !decode(plan, at, &operation))
			return false;

		const ZydisDecodedOperand *from = &operation.operands[1];

		if (operation.decoded.operand_count_visible == 2 &&
		    operation.decoded.mnemonic != ZYDIS_MNEMONIC_MOV &&
		    from->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    from->mem.segment == ZYDIS_REGISTER_FS && from->mem.disp.value == CANARY_AT)
			return true;
	}
	return false;
}

/* Returns a bit for each site that a call can pass after `start`, or on it. */
static uint32_t sites_ahead(const struct plan *plan, const struct instruction *start)
{
	const instruction_list *code = plan->code;
	bool *seen = must(calloc(code->count, sizeof(*seen)));
	VECTOR(const struct instruction *) pending = { 0 };
	uint32_t ahead = 0;

	vector_push(&pending, start);
	while (pending.count)
		for (const struct instruction *at = pending.items[--pending.count];
		     at && at < code->items + code->count && !seen[at - code->items];
		     at = at->falls_through ? at + 1 : NULL) {
			seen[at - code->items] = true;
			if (at->jumps)
				vector_push(&pending, x86_landing(code, at));
		}
	for (size_t i = 0; i < plan->count; i++)
		ahead |= (uint32_t)seen[plan->sites[i].at - code->items] << i;
	free(pending.items);
	free(seen);
	return ahead;
}

static bool add_site(struct plan *plan, struct early_site site)
{
	for (size_t i = 0; i < plan->count; i++)
		if (plan->sites[i].at == site.at)
			return false;
	if (plan->count == MOST_EARLY_SITES || site.at->address == plan->entry_site)
		return false;
	plan->sites[plan->count++] = site;
	return true;
}

static bool add_branch(struct plan *plan, const struct instruction *branch, bool is_taken,
		       struct rest rest)
{
	struct early_site site = { .at = branch };
	struct operation operation;

	if (!pack(rest, &site.epilogue) || !decode(plan, branch, &operation))
		return false;
	if (!branch->falls_through)
		return add_site(plan, site);

	uint8_t opcode = operation.decoded.opcode;

	/* The rest test a register and not the flags. A condition's opposite is its neighbour. */
	if (opcode >> 4 != (operation.decoded.opcode_map == ZYDIS_OPCODE_MAP_0F ? 8 : 7))
		return false;
	site.epilogue.condition = 1 + (opcode % 16 ^ !is_taken);
	if (!is_guard(plan, branch) &&
	    !(site.otherwise = is_taken ? branch + 1 : x86_landing(plan->code, branch)))
		return false;
	return add_site(plan, site);
}

static bool cover(struct plan *plan, const struct instruction *at, struct rest rest);

static bool cover_ways_in(struct plan *plan, const struct instruction *at, struct rest rest)
{
	const struct instruction *before = at - 1;
	bool is_reached = false;

	if (at == plan->code->items || at->address <= plan->entry_site)
		return false;
	vector_for_each(plan->code, jump)
		if (jump->jumps && jump->target == at->address) {
			if (!add_branch(plan, jump, true, rest))
				return false;
			is_reached = true;
		}
	/* Other code that no branch reaches is entered in a way that cannot be seen. */
	if (!before->falls_through ||
	    (before->calls && before > plan->code->items && is_guard(plan, before - 1)))
		return is_reached || at->pads;
	if (before->jumps)
		return add_branch(plan, before, false, rest);
	return undo(plan, before, &rest) && cover(plan, before, rest);
}

/* Adds sites that see every call that comes to `at`. The last resort is a site there. */
static bool cover(struct plan *plan, const struct instruction *at, struct rest rest)
{
	struct early_site site = { .at = at };
	size_t before = plan->count;

	if (cover_ways_in(plan, at, rest))
		return true;
	plan->count = before;
	return pack(rest, &site.epilogue) && add_site(plan, site);
}

static bool is_cheap(const struct plan *plan, size_t first_new)
{
	uint32_t ahead[MOST_EARLY_SITES] = { 0 }, branches = 0, beginners;
	bool saves_a_step = false;

	for (size_t i = 0; i < plan->count; i++) {
		saves_a_step |= i >= first_new && plan->sites[i].at->emulated;
		if (plan->sites[i].otherwise) {
			ahead[i] = sites_ahead(plan, plan->sites[i].otherwise);
			branches |= 1u << i;
		}
	}
	/* Those that begin a path through this many. In a loop there is no end to them. */
	beginners = branches;
	for (int passed = 1; passed <= MOST_ON_A_PATH; passed++) {
		uint32_t longer = 0;

		for (size_t i = 0; i < plan->count; i++)
			longer |= (uint32_t) !!(ahead[i] & beginners) << i;
		beginners = longer;
	}
	return saves_a_step && !beginners;
}

void x86_list_early_exits(const struct binary *binary, const struct symbol *function,
			  const instruction_list *code, exit_site_list *sites)
{
	const struct rest nothing = { .place = RESULT_IN_REGISTER, .result = ZYDIS_REGISTER_RAX };
	struct plan plan = { binary, code, .entry_site = x86_entry_site(code, function, true) };
	bool has_switch = false;

	/* A switch can land anywhere. */
	vector_for_each(code, at)
		has_switch |= at->jumps && !at->target && !at->slot && !x86_may_leave(code, at);
	vector_for_each(code, at) {
		size_t before = plan.count;

		if (!at->returns || at->address - function->address >= function->size)
			continue;
		if (cover_ways_in(&plan, at, nothing) &&
		    (!has_switch ||
		     (plan.count == before + 1 && is_guard(&plan, plan.sites[before].at))) &&
		    is_cheap(&plan, before))
			continue;
		plan.count = before;
		vector_push(sites, { at->address, .returns = true });
	}
	for (size_t i = 0; i < plan.count; i++)
		vector_push(sites, { plan.sites[i].at->address, true, plan.sites[i].epilogue });
}
