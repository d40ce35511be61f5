/*
 * Learns where a library keeps a value from the function that returns it. The function is stepped
 * through on paper, never run: a branch on what is known is decided, and any other is taken both
 * ways. A register holds a number, or the way by which its contents were loaded.
 */
#include <string.h>

#include "target/x86_64/instructions.h"
#include "util/table.h"

enum { REGISTERS = 16, SLOTS = 24, DEEPEST_STACK = 2048 };
enum { MOST_INSTRUCTIONS = 20000, MOST_AFTER_A_RESULT = 500 };
enum { RAX, RCX, RDX, RSP = 4, RSI = 6, RDI, R8, R11 = 11 };

enum origin { UNKNOWN_VALUE, NUMBER, IN_FILE, HANDLE, RESULT, STACK };

/* From the origin, add an offset and load, `loads` times; then add the next. No padding. */
struct value {
	uint32_t origin, loads;
	int64_t offsets[MOST_STEPS + 1];
};

struct state {
	uint64_t address;
	struct value registers[REGISTERS], result;
	struct {
		int64_t offset;
		struct value value;
	} slots[SLOTS];		  /* of the stack; one whose value is unknown is free */
	struct value left, right; /* the flags are those of comparing these */
};

struct search {
	const struct binary *binary;
	struct getter_call call;
	VECTOR(struct state) pending;
	struct table seen;
	size_t instructions_left;
	struct value best;
	bool is_ambiguous;

	/* The instruction in hand, after which the state's address already is. */
	ZydisDecodedInstruction decoded;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static const struct value unknown;

static struct value at(enum origin origin, int64_t offset)
{
	return (struct value){ origin, 0, { offset } };
}

static bool is_number(struct value value, int64_t number)
{
	return value.origin == NUMBER && value.offsets[0] == number;
}

static struct value add(struct value a, struct value b)
{
	if (a.origin == NUMBER && b.origin != NUMBER)
		return add(b, a);
	if (!a.origin || b.origin != NUMBER)
		return unknown;
	a.offsets[a.loads] = (uint64_t)a.offsets[a.loads] + b.offsets[0];
	return a;
}

static struct value multiply(struct value a, struct value b)
{
	if (is_number(a, 0) || is_number(b, 0))
		return at(NUMBER, 0);
	if (is_number(b, 1))
		return a;
	if (a.origin != NUMBER || b.origin != NUMBER)
		return unknown;
	return at(NUMBER, (uint64_t)a.offsets[0] * b.offsets[0]);
}

/* Only numbers have a width here. */
static struct value extend(struct value value, unsigned bits, bool is_signed)
{
	uint64_t high = (uint64_t)value.offsets[0] << (64 - bits) % 64;

	if (value.origin != NUMBER || bits >= 64)
		return value;
	return at(NUMBER, is_signed ? (uint64_t)((int64_t)high >> (64 - bits) % 64)
				    : high >> (64 - bits) % 64);
}

/* NULL unless it is a general register, or its low part. */
static struct value *register_in(struct state *state, ZydisRegister name)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);

	if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
		return NULL;
	return &state->registers[whole - ZYDIS_REGISTER_RAX];
}

static struct value read_register(struct state *state, ZydisRegister name)
{
	struct value *value = register_in(state, name);

	if (name == ZYDIS_REGISTER_NONE)
		return at(NUMBER, 0);
	if (name == ZYDIS_REGISTER_RIP)
		return at(IN_FILE, state->address);
	if (name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH)
		return value->origin == NUMBER ? at(NUMBER, value->offsets[0] >> 8) : unknown;
	return value ? *value : unknown;
}

static struct value address_of(struct state *state, const ZydisDecodedOperand *operand)
{
	struct value index =
		multiply(read_register(state, operand->mem.index), at(NUMBER, operand->mem.scale));

	return add(add(read_register(state, operand->mem.base), index),
		   at(NUMBER, operand->mem.disp.value));
}

static struct value load(const struct search *search, const struct state *state,
			 struct value address)
{
	if (address.origin == STACK) {
		for (size_t i = 0; i < SLOTS; i++)
			if (state->slots[i].value.origin &&
			    state->slots[i].offset == address.offsets[0])
				return state->slots[i].value;
		return unknown;
	}
	if (address.origin == HANDLE && search->call.handle == HANDLE_POINTS_TO_CODE)
		return address.offsets[0] ? unknown : at(NUMBER, search->call.code);
	if ((address.origin != HANDLE && address.origin != IN_FILE) || address.loads == MOST_STEPS)
		return unknown;
	address.loads++;
	return address;
}

static void store(struct state *state, struct value address, struct value value)
{
	if (address.origin == RESULT && !address.offsets[0])
		state->result = value;
	if (address.origin != STACK)
		return;
	for (size_t i = 0; i < SLOTS; i++)
		if (state->slots[i].offset == address.offsets[0])
			memset(&state->slots[i], 0, sizeof(state->slots[i]));
	for (size_t i = 0; i < SLOTS && value.origin; i++)
		if (!state->slots[i].value.origin) {
			state->slots[i].offset = address.offsets[0];
			state->slots[i].value = value;
			return;
		}
}

static struct value read_operand(const struct search *search, struct state *state, size_t index,
				 bool is_signed)
{
	const ZydisDecodedOperand *operand = &search->operands[index];

	if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return at(NUMBER, operand->imm.value.s);
	return extend(operand->type == ZYDIS_OPERAND_TYPE_MEMORY
			      ? load(search, state, address_of(state, operand))
			      : read_register(state, operand->reg.value),
		      operand->size, is_signed);
}

static void write_operand(const struct search *search, struct state *state, size_t index,
			  struct value value)
{
	const ZydisDecodedOperand *operand = &search->operands[index];

	value = extend(value, operand->size, false);
	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
		store(state, address_of(state, operand), value);
	else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		 register_in(state, operand->reg.value))
		*register_in(state, operand->reg.value) = value;
}

static void push(struct state *state, struct value value)
{
	state->registers[RSP] = add(state->registers[RSP], at(NUMBER, -8));
	store(state, state->registers[RSP], value);
}

static struct value pop(const struct search *search, struct state *state)
{
	struct value value = load(search, state, state->registers[RSP]);

	store(state, state->registers[RSP], unknown);
	state->registers[RSP] = add(state->registers[RSP], at(NUMBER, 8));
	return value;
}

static struct value calculate(const struct search *search, struct state *state)
{
	const ZydisDecodedOperand *operands = search->operands;
	ZydisMnemonic mnemonic = search->decoded.mnemonic;
	size_t first = search->decoded.operand_count_visible == 3;
	struct value a = read_operand(search, state, first, mnemonic == ZYDIS_MNEMONIC_SAR);
	struct value b = read_operand(search, state, first + 1, false);
	uint64_t x = a.offsets[0], y = b.offsets[0];
	bool is_known = a.origin == NUMBER && b.origin == NUMBER;
	bool is_same = operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
		       operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
		       operands[0].reg.value == operands[1].reg.value;

	switch (mnemonic) {
	case ZYDIS_MNEMONIC_ADD:
		return add(a, b);
	case ZYDIS_MNEMONIC_SUB:
		return add(a, multiply(b, at(NUMBER, -1)));
	case ZYDIS_MNEMONIC_IMUL:
		return multiply(a, b);
	case ZYDIS_MNEMONIC_XOR:
		return is_same ? at(NUMBER, 0) : is_known ? at(NUMBER, x ^ y) : unknown;
	case ZYDIS_MNEMONIC_SHL:
		return is_known ? at(NUMBER, x << y % 64) : unknown;
	case ZYDIS_MNEMONIC_SHR:
	case ZYDIS_MNEMONIC_SAR:
		return is_known ? at(NUMBER, (int64_t)x >> y % 64) : unknown;
	default:
		/* A flag in a word's lowest bit has the same way as the word. */
		return is_known ? at(NUMBER, x & y) : is_same || is_number(b, 1) ? a : unknown;
	}
}

enum truth { NO, YES, EITHER };

/* The low four bits of a conditional opcode name its condition, and the lowest negates it. */
static enum truth condition(const struct search *search, const struct state *state)
{
	enum { BELOW = 1, EQUAL, BELOW_OR_EQUAL, SIGN, LESS = 6, LESS_OR_EQUAL };
	unsigned code = search->decoded.opcode & 0xf;
	int64_t a = state->left.offsets[0], b = state->right.offsets[0];
	const bool holds[] = {
		[BELOW] = (uint64_t)a < (uint64_t)b,
		[EQUAL] = a == b,
		[BELOW_OR_EQUAL] = (uint64_t)a <= (uint64_t)b,
		[SIGN] = a < b,
		[LESS] = a < b,
		[LESS_OR_EQUAL] = a <= b,
	};

	if (state->left.origin != NUMBER || state->right.origin != NUMBER)
		return EITHER;
	return holds[code / 2] != code % 2;
}

static void set_flags(const struct search *search, struct state *state, struct value left,
		      struct value right)
{
	/* A pointer is above any small number that could stand for a predefined handle. */
	if (left.origin == HANDLE && !left.loads)
		left = at(NUMBER, INT32_MAX);
	state->left = extend(left, search->operands[0].size, true);
	state->right = extend(right, search->operands[0].size, true);
}

static void conclude(struct search *search, const struct state *state)
{
	struct value found = search->call.returns_result ? state->registers[RAX] : state->result;

	if (!found.loads || found.offsets[found.loads])
		return;
	search->instructions_left = MIN(search->instructions_left, MOST_AFTER_A_RESULT);
	if (!search->best.loads || found.loads < search->best.loads) {
		search->best = found;
		search->is_ambiguous = false;
	} else if (found.loads == search->best.loads) {
		search->is_ambiguous |= memcmp(&found, &search->best, sizeof(found)) != 0;
	}
}

/* Only a function that is given somewhere to put the result is worth entering. */
static bool may_give_result(const struct state *state)
{
	static const size_t arguments[] = { RDI, RSI, RDX };

	for (size_t i = 0; i < ARRAY_SIZE(arguments); i++)
		if (state->registers[arguments[i]].origin >= RESULT)
			return state->registers[RSP].offsets[0] > -DEEPEST_STACK;
	return false;
}

/* Returns 0 if it is not known. */
static uint64_t branch_target(const struct search *search, const struct state *state)
{
	const ZydisDecodedOperand *operand = &search->operands[0];

	if (operand->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return 0;
	return x86_past_stub(search->binary, state->address + operand->imm.value.s);
}

static void call(const struct search *search, struct state *state)
{
	uint64_t target = may_give_result(state) ? branch_target(search, state) : 0;

	if (target) {
		push(state, at(IN_FILE, state->address));
		state->address = target;
		return;
	}
	for (size_t i = RAX; i <= R11; i++)
		if (i <= RDX || i >= RSI)
			state->registers[i] = unknown;
	state->left = state->right = unknown;
}

static void leave_aside(struct search *search, const struct state *state)
{
	uint64_t hash = 0, words[sizeof(*state) / sizeof(uint64_t)];

	memcpy(words, state, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		hash = hash_more(hash, words[i]);
	if (!table_get(&search->seen, &hash))
		vector_push(&search->pending, *state);
	table_put(&search->seen, &hash, search);
}

/* Sets aside each state that can follow a conditional jump or move. */
static void branch(struct search *search, struct state *state)
{
	enum truth truth = condition(search, state);

	if (truth != YES)
		leave_aside(search, state);
	if (truth == NO)
		return;
	if (search->decoded.meta.category == ZYDIS_CATEGORY_CMOV)
		write_operand(search, state, 0, read_operand(search, state, 1, false));
	else
		state->address += search->operands[0].imm.value.s;
	leave_aside(search, state);
}

static void forget_what_it_writes(const struct search *search, struct state *state)
{
	for (size_t i = 0; i < search->decoded.operand_count; i++)
		if (search->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			write_operand(search, state, i, unknown);
	if (search->decoded.cpu_flags && search->decoded.cpu_flags->modified)
		state->left = state->right = unknown;
}

static void move_data(const struct search *search, struct state *state)
{
	struct value value;

	switch (search->decoded.mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVZX:
		write_operand(search, state, 0, read_operand(search, state, 1, false));
		break;
	case ZYDIS_MNEMONIC_MOVSX:
	case ZYDIS_MNEMONIC_MOVSXD:
	case ZYDIS_MNEMONIC_CDQE:
		write_operand(search, state, 0, read_operand(search, state, 1, true));
		break;
	case ZYDIS_MNEMONIC_LEA:
		write_operand(search, state, 0, address_of(state, &search->operands[1]));
		break;
	case ZYDIS_MNEMONIC_PUSH:
		push(state, read_operand(search, state, 0, true));
		break;
	case ZYDIS_MNEMONIC_POP:
		write_operand(search, state, 0, pop(search, state));
		break;
	case ZYDIS_MNEMONIC_LEAVE:
		state->registers[RSP] = read_register(state, ZYDIS_REGISTER_RBP);
		*register_in(state, ZYDIS_REGISTER_RBP) = pop(search, state);
		break;
	case ZYDIS_MNEMONIC_CMP:
		set_flags(search, state, read_operand(search, state, 0, true),
			  read_operand(search, state, 1, true));
		break;
	case ZYDIS_MNEMONIC_TEST:
		set_flags(search, state, calculate(search, state), at(NUMBER, 0));
		break;
	case ZYDIS_MNEMONIC_SETZ:
		write_operand(search, state, 0,
			      state->left.loads && is_number(state->right, 1) ? state->left
									      : unknown);
		break;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_IMUL:
	case ZYDIS_MNEMONIC_AND:
	case ZYDIS_MNEMONIC_XOR:
	case ZYDIS_MNEMONIC_SHL:
	case ZYDIS_MNEMONIC_SHR:
	case ZYDIS_MNEMONIC_SAR:
		value = search->decoded.operand_count_visible > 1 ? calculate(search, state)
								  : unknown;
		write_operand(search, state, 0, value);
		/* A subtraction's carry is not that of comparing its result with zero. */
		set_flags(search, state,
			  search->decoded.mnemonic == ZYDIS_MNEMONIC_SUB ? unknown : value,
			  at(NUMBER, 0));
		break;
	default:
		forget_what_it_writes(search, state);
	}
}

/* Returns false where this path ends or divides. */
static bool step(struct search *search, struct state *state)
{
	uint64_t available;
	const uint8_t *bytes = binary_bytes_at(search->binary, state->address, &available);

	if (!state->address ||
	    !x86_decode_one(bytes, available, &search->decoded, search->operands))
		return false;
	state->address += search->decoded.length;
	switch (search->decoded.meta.category) {
	case ZYDIS_CATEGORY_COND_BR:
	case ZYDIS_CATEGORY_CMOV:
		branch(search, state);
		return false;
	case ZYDIS_CATEGORY_UNCOND_BR:
		state->address = branch_target(search, state);
		leave_aside(search, state);
		return false;
	case ZYDIS_CATEGORY_CALL:
		call(search, state);
		return true;
	case ZYDIS_CATEGORY_RET:
		if (state->registers[RSP].origin == STACK && !state->registers[RSP].offsets[0])
			conclude(search, state);
		state->address = pop(search, state).offsets[0];
		return true;
	default:
		move_data(search, state);
		return true;
	}
}

bool machine_follow_getter(const struct binary *binary, const struct symbol *getter,
			   struct getter_call call, struct way *way)
{
	struct search search = { binary, call, .seen = TABLE_OF(uint64_t),
				 .instructions_left = MOST_INSTRUCTIONS };
	struct state state = { .address = getter->address };

	state.registers[RDI] =
		call.handle == HANDLE_IS_CODE ? at(NUMBER, call.code) : at(HANDLE, 0);
	state.registers[RSI] = call.returns_result ? unknown : at(RESULT, 0);
	state.registers[RSP] = at(STACK, 0);
	leave_aside(&search, &state);
	/* Oldest first, so that what lies deep in the handling of errors comes last. */
	for (size_t next = 0; search.instructions_left && next < search.pending.count; next++)
		for (state = search.pending.items[next]; search.instructions_left;) {
			search.instructions_left--;
			if (!step(&search, &state))
				break;
		}
	free(search.pending.items);
	table_clear(&search.seen, NULL);

	*way = (struct way){ search.best.origin == IN_FILE, search.best.loads, { 0 } };
	memcpy(way->offsets, search.best.offsets, sizeof(way->offsets));
	return way->steps && !search.is_ambiguous;
}
