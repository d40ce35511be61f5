#include "target/debuginfo.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

/* Damaged DWARF can hold a type that contains itself. */
enum { MEMBER_VISITS = 4096, MEMBER_DEPTH = 16 };

#define for_each_child(parent, child) \
	for (int end_ = dwarf_child(parent, child); !end_; end_ = dwarf_siblingof(child, child))

struct extent {
	uint64_t bit_offset, bits;
};

static Dwarf_Word number(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value = 0;

	dwarf_formudata(dwarf_attr(die, name, &attribute), &value);
	return value;
}

/* Of a member, or of an array's elements. */
static bool type_of(Dwarf_Die *die, Dwarf_Die *type)
{
	Dwarf_Attribute attribute;

	return dwarf_formref_die(dwarf_attr(die, DW_AT_type, &attribute), type) &&
	       !dwarf_peel_type(type, type);
}

static struct extent member_extent(Dwarf_Die *member, Dwarf_Die *type)
{
	struct extent extent = { 8 * number(member, DW_AT_data_member_location),
				 number(member, DW_AT_bit_size) };
	Dwarf_Word bytes = 0;

	dwarf_aggregate_size(type, &bytes);
	if (!extent.bits)
		extent.bits = 8 * bytes;
	else if (dwarf_hasattr(member, DW_AT_data_bit_offset))
		extent.bit_offset = number(member, DW_AT_data_bit_offset);
	else /* the older encoding counts from the most significant bit */
		extent.bit_offset += 8 * bytes - number(member, DW_AT_bit_offset) - extent.bits;
	return extent;
}

static struct extent find_member(Dwarf_Die *parent, const char *path, int depth, int *visits)
{
	size_t length = strcspn(path, ".[");
	bool indexes = path[length] == '[';
	const char *rest = path + length + (indexes ? strlen("[]") : 0);
	Dwarf_Die member, type;

	for_each_child(parent, &member) {
		const char *name = dwarf_diename(&member);

		if (++*visits > MEMBER_VISITS || depth > MEMBER_DEPTH)
			break;
		if (dwarf_tag(&member) != DW_TAG_member ||
		    (name && (strncmp(name, path, length) != 0 || name[length])) ||
		    !type_of(&member, &type) || (name && indexes && !type_of(&type, &type)))
			continue;

		struct extent outer = member_extent(&member, &type);

		if (name && !*rest)
			return outer;
		struct extent inner = find_member(&type, name ? rest + 1 : path, depth + 1, visits);

		if (inner.bits)
			return (struct extent){ outer.bit_offset + inner.bit_offset, inner.bits };
	}
	return (struct extent){ 0 };
}

static void answer_members(Dwarf_Die *type, const struct debuginfo_queries *queries)
{
	const char *name = dwarf_diename(type);

	if (!name || dwarf_hasattr(type, DW_AT_declaration))
		return;
	for (size_t i = 0; i < queries->member_count; i++) {
		struct member_query *query = &queries->members[i];
		struct extent extent;
		int visits = 0;

		if (query->answered || strcmp(query->type, name) != 0)
			continue;
		if (*query->path)
			extent = find_member(type, query->path, 0, &visits);
		else
			extent = (struct extent){ 0, 8 * number(type, DW_AT_byte_size) };
		query->answered = true;
		query->bit_offset = extent.bit_offset;
		query->bits = extent.bits;
	}
}

static void answer_enumerators(Dwarf_Die *type, const struct debuginfo_queries *queries)
{
	Dwarf_Die enumerator;

	for_each_child(type, &enumerator) {
		const char *name = dwarf_diename(&enumerator);

		for (size_t i = 0; name && i < queries->enumerator_count; i++) {
			struct enumerator_query *query = &queries->enumerators[i];

			if (!query->found && strcmp(query->name, name) == 0) {
				query->found = true;
				query->value = number(&enumerator, DW_AT_const_value);
			}
		}
	}
}

static bool all_answered(const struct debuginfo_queries *queries)
{
	for (size_t i = 0; i < queries->member_count; i++)
		if (!queries->members[i].answered)
			return false;
	for (size_t i = 0; i < queries->enumerator_count; i++)
		if (queries->enumerators[i].required && !queries->enumerators[i].found)
			return false;
	return true;
}

void debuginfo_answer(const struct binary *binary, const struct debuginfo_queries *queries)
{
	/* libdw would open whatever file these name, even a device. */
	if (binary_has_section(binary, "gnu_debugaltlink") ||
	    binary_has_section(binary, "debug_sup"))
		return;

	Dwarf *dwarf = dwarf_begin_elf(binary->elf, DWARF_C_READ, NULL);
	Dwarf_CU *unit = NULL;
	Dwarf_Die root, die;

	while (dwarf && !all_answered(queries) &&
	       !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL)) {
		for_each_child(&root, &die) {
			if (dwarf_tag(&die) == DW_TAG_structure_type)
				answer_members(&die, queries);
			else if (dwarf_tag(&die) == DW_TAG_enumeration_type)
				answer_enumerators(&die, queries);
		}
	}
	dwarf_end(dwarf);
}
