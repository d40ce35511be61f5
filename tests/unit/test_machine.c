/* Reading x86-64 code, given here as its bytes. */
#include "target/machine.h"
#include "unit.h"

enum { AT = 0x1000, HOOK = 0x1080, FOURTH = 3 };

#define CODE(...) \
	{ \
		"function", AT, sizeof((const uint8_t[]){ __VA_ARGS__ }), (const uint8_t[]) \
		{ \
			__VA_ARGS__ \
		} \
	}

/* A short jump's operand is the number of bytes that it skips. */
#define JE(skip) 0x74, (uint8_t)(skip)
#define JMP(skip) 0xeb, (uint8_t)(skip)

/* These take their own offset in the function. */
#define TO_HOOK(end) (HOOK - AT - (end)), 0, 0, 0
#define CALL_HOOK(at) 0xe8, TO_HOOK((at) + 5)
#define ADDR32_CALL_HOOK(at) 0x67, 0xe8, TO_HOOK((at) + 6)
#define JMP_HOOK(at) 0xe9, TO_HOOK((at) + 5)
#define JE_HOOK(at) 0x0f, 0x84, TO_HOOK((at) + 6)

#define CALL_OTHER 0xe8, 0, 0x10, 0, 0
#define MOV_ECX(value) 0xb9, value, 0, 0, 0
#define MOV_EDX(value) 0xba, value, 0, 0, 0
#define MOV_CL(value) 0xb1, value
#define MOV_ECX_EAX 0x89, 0xc1
#define MOV_RAX_RDI 0x48, 0x89, 0xf8
#define MOV_RDI_RAX 0x48, 0x89, 0xc7
#define CMOVE_ECX_EAX 0x0f, 0x44, 0xc8
#define XOR_ECX_ECX 0x31, 0xc9
#define XOR_ECX_EDX 0x31, 0xd1
#define TEST_RDI_RDI 0x48, 0x85, 0xff
#define SUB_RSP_8 0x48, 0x83, 0xec, 8
#define REP_STOSB 0xf3, 0xaa
#define ENDBR64 0xf3, 0x0f, 0x1e, 0xfa
#define PUSH_RBP 0x55
#define PUSH_R15 0x41, 0x57
#define JMP_RAX 0xff, 0xe0
#define NOP 0x90
#define RET 0xc3
#define INVALID 0x06

#define BIT(value) (UINT64_C(1) << (value))

static const struct {
	const char *what;
	struct symbol code;
	struct call_site sites[2]; /* by offset; one with no values is not there */
} callers[] = {
	{ "a constant", CODE(MOV_ECX(9), MOV_EDX(4), CALL_HOOK(10), RET), { { 10, BIT(9) } } },
	{ "zero", CODE(XOR_ECX_ECX, CALL_HOOK(2), RET), { { 2, BIT(0) } } },
	{ "the largest constant", CODE(MOV_ECX(63), CALL_HOOK(5), RET), { { 5, BIT(63) } } },
	{ "a prefixed call", CODE(MOV_ECX(8), ADDR32_CALL_HOOK(5), RET), { { 5, BIT(8) } } },
	{ "a tail call", CODE(MOV_ECX(8), JMP_HOOK(5)), { { 5, BIT(8) } } },
	{ "two sites",
	  CODE(MOV_ECX(8), CALL_HOOK(5), MOV_ECX(20), CALL_HOOK(15), RET),
	  { { 5, BIT(8) }, { 15, BIT(20) } } },
	{ "merged branches",
	  CODE(MOV_ECX(8), JE(5), MOV_ECX(9), CALL_HOOK(12), RET),
	  { { 12, BIT(8) | BIT(9) } } },
	{ "a branch that jumps back",
	  CODE(JE(11), MOV_ECX(8), CALL_HOOK(7), RET, MOV_ECX(9), JMP(-13)),
	  { { 7, BIT(8) | BIT(9) } } },
	{ "padding before the call",
	  CODE(MOV_ECX(8), JMP(2), NOP, NOP, CALL_HOOK(9), RET),
	  { { 9, BIT(8) } } },

	{ "the caller's own argument", CODE(CALL_HOOK(0), RET), { { 0, ANY_VALUE } } },
	{ "too large a constant", CODE(MOV_ECX(64), CALL_HOOK(5), RET), { { 5, ANY_VALUE } } },
	{ "a variable on one path",
	  CODE(MOV_ECX(8), JE(2), MOV_ECX_EAX, CALL_HOOK(9), RET),
	  { { 9, ANY_VALUE } } },
	{ "a conditional move",
	  CODE(MOV_ECX(8), CMOVE_ECX_EAX, CALL_HOOK(8), RET),
	  { { 8, ANY_VALUE } } },
	{ "a write to the low byte", CODE(MOV_CL(8), CALL_HOOK(2), RET), { { 2, ANY_VALUE } } },
	{ "an xor of two registers", CODE(XOR_ECX_EDX, CALL_HOOK(2), RET), { { 2, ANY_VALUE } } },
	{ "an implicit write",
	  CODE(MOV_ECX(8), REP_STOSB, CALL_HOOK(7), RET),
	  { { 7, ANY_VALUE } } },
	{ "a call in between",
	  CODE(MOV_ECX(8), CALL_OTHER, CALL_HOOK(10), RET),
	  { { 10, ANY_VALUE } } },
	{ "a jump table", CODE(MOV_ECX(8), JMP_RAX, CALL_HOOK(7), RET), { { 7, ANY_VALUE } } },

	{ "only another callee", CODE(MOV_ECX(8), CALL_OTHER, RET), { { 0 } } },
	{ "a call's bytes inside a movabs",
	  CODE(0x48, 0xb8, CALL_HOOK(2), 0, 0, 0, RET),
	  { { 0 } } },
};

TEST(call_sites_come_with_the_constants_that_they_pass)
{
	for (size_t i = 0; i < ARRAY_SIZE(callers); i++) {
		const struct call_site *expected = callers[i].sites;
		size_t count = !!expected[0].values + !!expected[1].values;
		call_site_list sites = { 0 };

		check(machine_list_calls(&callers[i].code, HOOK, FOURTH, &sites), "%s: refused",
		      callers[i].what);
		check(sites.count == count, "%s: %zu sites", callers[i].what, sites.count);
		vector_for_each(&sites, site) {
			check(site->address == AT + expected->address &&
				      site->values == expected->values,
			      "%s: at %#lx with %#lx", callers[i].what, site->address,
			      site->values);
			expected++;
		}
		free(sites.items);
	}
}

TEST(each_argument_has_its_own_register)
{
	/* Moves 1 to 6 into edi, esi, edx, ecx, r8d and r9d. */
	struct symbol code = CODE(0xbf, 1, 0, 0, 0, 0xbe, 2, 0, 0, 0, MOV_EDX(3), MOV_ECX(4), 0x41,
				  0xb8, 5, 0, 0, 0, 0x41, 0xb9, 6, 0, 0, 0, CALL_HOOK(32), RET);
	call_site_list sites = { 0 };

	for (unsigned argument = 0; argument < 6; argument++) {
		assert_true(machine_list_calls(&code, HOOK, argument, &sites));
		check(sites.count == argument + 1, "%zu sites", sites.count);
		assert_int_equal(sites.items[argument].values, BIT(argument + 1));
	}
	free(sites.items);
}

static const struct {
	const char *what;
	struct symbol code;
} refused[] = {
	{ "an invalid opcode", CODE(CALL_HOOK(0), RET, INVALID) },
	{ "an instruction cut short", CODE(CALL_HOOK(0), 0xb9, 8) },
	{ "a conditional tail call", CODE(JE_HOOK(0), RET) },
	{ "no bytes in the file", { "function", AT, 16, NULL } },
	{ "no size", { "function", AT, 0, (const uint8_t[]){ RET } } },
};

TEST(code_that_cannot_be_probed_safely_is_refused)
{
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		call_site_list sites = { 0 };

		check(!machine_list_calls(&refused[i].code, HOOK, FOURTH, &sites), "%s: accepted",
		      refused[i].what);
		free(sites.items);
	}
}

static const struct {
	const char *what;
	struct symbol code;
	uint64_t offset;
} entries[] = {
	{ "a push at once", CODE(PUSH_RBP, PUSH_R15, RET), 0 },
	{ "endbr64", CODE(ENDBR64, PUSH_R15, PUSH_RBP, RET), 4 },
	{ "arguments that are only read",
	  CODE(SUB_RSP_8, MOV_RAX_RDI, TEST_RDI_RDI, JE(1), PUSH_RBP, RET), 10 },
	{ "an argument overwritten", CODE(ENDBR64, MOV_RDI_RAX, PUSH_RBP, RET), 0 },
	{ "a return first", CODE(ENDBR64, RET, PUSH_RBP), 0 },
	{ "an indirect jump first", CODE(ENDBR64, JMP_RAX, PUSH_RBP), 0 },
	{ "a loop through the push", CODE(ENDBR64, PUSH_RBP, JE(-3), RET), 0 },
	{ "a loop after the push", CODE(ENDBR64, PUSH_RBP, NOP, JE(-3), RET), 4 },
	{ "undecodable code", CODE(ENDBR64, PUSH_RBP, RET, INVALID), 0 },
};

TEST(the_entry_site_is_the_first_emulated_instruction_that_is_safe)
{
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
		uint64_t offset = machine_entry_site(&entries[i].code) - AT;

		check(offset == entries[i].offset, "%s: at +%lu", entries[i].what, offset);
	}
}

#define STORE_22809_AT_RDI 0xc7, 0x07, 0x19, 0x59, 0, 0
#define STORE_1_AT_RSP 0xc7, 0x04, 0x24, 1, 0, 0, 0
#define STORE_1_AT_RBP_MINUS_4 0xc7, 0x45, 0xfc, 1, 0, 0, 0
#define STORE_QUAD_1_AT_RDI 0x48, 0xc7, 0x07, 1, 0, 0, 0

TEST(the_version_is_the_constant_stored_through_a_pointer)
{
	struct symbol plain = CODE(ENDBR64, TEST_RDI_RDI, JE(6), STORE_22809_AT_RDI, RET);
	struct symbol cluttered = CODE(MOV_ECX(4), STORE_1_AT_RSP, STORE_1_AT_RBP_MINUS_4,
				       STORE_QUAD_1_AT_RDI, STORE_22809_AT_RDI, RET);
	struct symbol none = CODE(MOV_ECX(4), STORE_1_AT_RSP, RET);
	uint32_t first = 0, second = 0;

	assert_true(machine_stored_constant(&plain, &first));
	assert_int_equal(first, 22809);
	assert_true(machine_stored_constant(&cluttered, &second));
	assert_int_equal(second, 22809);
	assert_false(machine_stored_constant(&none, &first));
}

TEST(a_site_for_arguments_on_the_stack_comes_before_the_stack_moves)
{
	struct symbol pushes = CODE(ENDBR64, PUSH_RBP, RET);
	struct symbol reserves = CODE(ENDBR64, SUB_RSP_8, PUSH_RBP, RET);

	assert_int_equal(machine_entry_site_with_stack(&pushes), AT + 4);
	assert_int_equal(machine_entry_site_with_stack(&reserves), AT);
}

#define LOAD_EAX_FROM_RBX(offset) 0x8b, 0x43, offset
#define LOAD_EAX_FROM_RSP(offset) 0x8b, 0x44, 0x24, offset
#define STORE_EAX_AT_RSI 0x89, 0x06
#define STORE_ECX_AT_RSI 0x89, 0x0e
#define STORE_EAX_AT_RBX(offset) 0x89, 0x43, offset
#define STORE_AT_RBX(offset, value) 0xc7, 0x43, offset, value, 0, 0, 0
#define STORE_AT_R15(offset, value) 0x41, 0xc7, 0x47, offset, value, 0, 0, 0
#define STORE_AT_RSI(offset, value) 0xc7, 0x46, offset, value, 0, 0, 0

TEST(a_getter_shows_its_member_only_if_there_is_no_doubt)
{
	struct symbol getter = CODE(LOAD_EAX_FROM_RBX(4), CALL_OTHER, LOAD_EAX_FROM_RBX(24),
				    XOR_ECX_ECX, STORE_EAX_AT_RSI, RET);
	struct symbol doubtful[] = {
		CODE(LOAD_EAX_FROM_RBX(24), STORE_ECX_AT_RSI, RET),
		CODE(LOAD_EAX_FROM_RSP(24), STORE_EAX_AT_RSI, RET),
		CODE(LOAD_EAX_FROM_RBX(24), CALL_OTHER, STORE_EAX_AT_RSI, RET),
		CODE(LOAD_EAX_FROM_RBX(8), STORE_EAX_AT_RSI, LOAD_EAX_FROM_RBX(24),
		     STORE_EAX_AT_RSI),
	};
	uint32_t offset = 0;

	assert_true(machine_copied_member(&getter, &offset));
	assert_int_equal(offset, 24);
	for (size_t i = 0; i < ARRAY_SIZE(doubtful); i++)
		check(!machine_copied_member(&doubtful[i], &offset), "case %zu was accepted", i);
}

TEST(stores_to_a_member_come_with_their_constants_and_registers)
{
	struct symbol code = CODE(STORE_AT_RBX(40, 2), STORE_AT_RBX(44, 1), LOAD_EAX_FROM_RBX(40),
				  STORE_AT_R15(40, 0), RET);
	struct symbol variable = CODE(STORE_EAX_AT_RBX(40), RET);
	struct symbol unsaved = CODE(STORE_AT_RSI(40, 2), RET);
	struct store_site expected[] = { { AT, 2, 5 }, { AT + 17, 0, 0 } };
	store_site_list sites = { 0 };

	assert_true(machine_list_stores(&code, 40, &sites));
	check(sites.count == 2, "%zu sites", sites.count);
	assert_memory_equal(sites.items, expected, sizeof(expected));
	assert_false(machine_list_stores(&variable, 40, &sites));
	assert_false(machine_list_stores(&unsaved, 40, &sites));
	free(sites.items);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(call_sites_come_with_the_constants_that_they_pass),
		cmocka_unit_test(each_argument_has_its_own_register),
		cmocka_unit_test(code_that_cannot_be_probed_safely_is_refused),
		cmocka_unit_test(the_entry_site_is_the_first_emulated_instruction_that_is_safe),
		cmocka_unit_test(the_version_is_the_constant_stored_through_a_pointer),
		cmocka_unit_test(a_site_for_arguments_on_the_stack_comes_before_the_stack_moves),
		cmocka_unit_test(a_getter_shows_its_member_only_if_there_is_no_doubt),
		cmocka_unit_test(stores_to_a_member_come_with_their_constants_and_registers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
