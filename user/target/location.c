#include "target/location.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdio.h>
#include <string.h>

#include "target/machine.h"

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the C++ runtime's, whose header is not C */
char *__cxa_demangle(const char *name, char *buffer, size_t *length, int *status);

/* Linkers leave the DWARF of code that they discard, at address 0 or 1. */
enum { LAST_DISCARDED_START = 1 };

enum { DEEPEST_SCOPE = 256 };

struct call {
	uint64_t address; /* of its last byte: the next may be another line's, or function's */
	struct location *location;
};

typedef VECTOR(struct call) call_list;

static call_list list_calls(const struct binary *binary, struct location *locations, size_t count)
{
	call_list calls = { 0 };
	uint64_t address;

	for (struct location *location = locations; location < locations + count; location++)
		if (binary_code_address(binary, location->offset - 1, &address) &&
		    machine_follows_call(binary, address + 1))
			vector_push(&calls, { address, location });
	return calls;
}

/* The index of the first call at or after the address. */
static size_t first_from(const call_list *calls, uint64_t address)
{
	size_t low = 0;

	for (size_t high = calls->count; low < high;) {
		size_t middle = (low + high) / 2;

		if (calls->items[middle].address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* A dot starts what a compiler adds for a part or a clone, as in `solve.cold`. */
static void set_symbol(struct location *location, const char *name)
{
	char *bare = must(strndup(name, strcspn(name, ".@") ?: strlen(name)));
	char *demangled = strncmp(bare, "_Z", 2) ? NULL : __cxa_demangle(bare, NULL, NULL, NULL);

	snprintf(location->symbol, sizeof(location->symbol), "%s", demangled ?: bare);
	free(demangled);
	free(bare);
}

void location_add_symbols(const struct binary *binary, struct location *locations, size_t count)
{
	call_list calls = list_calls(binary, locations, count);
	symbol_list functions = { 0 };

	binary_list_functions(binary, &functions);
	/* Of aliases the last stays, and global names come after local ones. */
	vector_for_each(&functions, function)
		for (size_t i = first_from(&calls, function->address);
		     i < calls.count && calls.items[i].address - function->address < function->size;
		     i++)
			set_symbol(calls.items[i].location, function->name);
	free(functions.items);
	free(calls.items);
}

static const char *text_of(Dwarf_Die *entry, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

/* Fortran and OpenMP define functions within others, whose code is elsewhere. */
static bool may_define_functions(int tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
	       tag == DW_TAG_lexical_block;
}

/* The innermost one. dwarf_getscopes() fails on code that was optimised at link time. */
static bool find_inlined(Dwarf_Die *scope, uint64_t address, unsigned depth, Dwarf_Die *found)
{
	Dwarf_Die child;

	for (int end = depth == DEEPEST_SCOPE || dwarf_child(scope, &child); !end;
	     end = dwarf_siblingof(&child, &child)) {
		int tag = dwarf_tag(&child);

		if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&child, address) == 1) {
			*found = child;
			find_inlined(&child, address, depth + 1, found);
			return true;
		}
		if (may_define_functions(tag) && find_inlined(&child, address, depth + 1, found))
			return true;
	}
	return false;
}

static void name_inlined_function(Dwarf_Die *unit, const struct call *call)
{
	Dwarf_Die function;

	if (!find_inlined(unit, call->address, 0, &function))
		return;

	const char *name = text_of(&function, DW_AT_linkage_name) ?: text_of(&function, DW_AT_name);

	if (name)
		set_symbol(call->location, name);
}

static void add_line(Dwarf_Die *unit, const struct call *call)
{
	struct location *location = call->location;
	Dwarf_Line *row = dwarf_getsrc_die(unit, call->address);
	const char *file = dwarf_linesrc(row, NULL, NULL), *folder = text_of(unit, DW_AT_comp_dir);

	if (!file || dwarf_lineno(row, &location->line) || !location->line)
		return;
	if (*file != '/' && folder && *folder == '/')
		snprintf(location->file, sizeof(location->file), "%s/%s", folder, file);
	else
		snprintf(location->file, sizeof(location->file), "%s", file);
	name_inlined_function(unit, call);
}

/* Below this address, the unit's lines are mixed with those of its discarded code. */
static uint64_t end_of_discarded(Dwarf_Die *unit)
{
	Dwarf_Addr base, start, end, last = 0;

	for (ptrdiff_t next = 0; (next = dwarf_ranges(unit, next, &base, &start, &end)) > 0;)
		if (start <= LAST_DISCARDED_START)
			last = MAX(last, end);
	return last;
}

static void add_lines_of(Dwarf_Die *unit, const call_list *calls)
{
	Dwarf_Addr base, start, end, lowest = end_of_discarded(unit);

	for (ptrdiff_t next = 0; (next = dwarf_ranges(unit, next, &base, &start, &end)) > 0;)
		for (size_t i = first_from(calls, MAX(start, lowest));
		     i < calls->count && calls->items[i].address < end; i++)
			if (!calls->items[i].location->line)
				add_line(unit, &calls->items[i]);
}

void location_add_lines(const struct binary *binary, struct location *locations, size_t count)
{
	const struct binary *source = binary->debug_file;

	if (!source || !binary_has_section(source, "debug_info"))
		source = binary;

	call_list calls = list_calls(binary, locations, count);
	Dwarf *dwarf = dwarf_begin_elf(source->elf, DWARF_C_READ, NULL);
	Dwarf_Die unit;

	/* Every unit is asked, since clang writes no index of their addresses. */
	for (Dwarf_CU *at = NULL;
	     dwarf && !dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, NULL);)
		if (unit.addr)
			add_lines_of(&unit, &calls);
	dwarf_end(dwarf);
	free(calls.items);
}
