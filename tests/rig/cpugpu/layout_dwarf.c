#include "layout_dwarf.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "layout.h"
#include "util.h"

static struct wanted {
	struct field *field;
	const char *types, *path;
} wanted[] = {
#define X(name, types, path, required) { &layout.name, types, path },
	LAYOUT_FIELDS(X)
#undef X
};

/* Is `name` the first `separator`-delimited word of `text`? */
static bool first_word_is(const char *text, char separator, const char *name)
{
	size_t length = strlen(name);

	return !strncmp(text, name, length) && (!text[length] || text[length] == separator);
}

static bool listed(const char *types, const char *name)
{
	const char *bar = strchr(types, '|');

	return first_word_is(types, '|', name) || (bar && listed(bar + 1, name));
}

static Dwarf_Word number(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value = 0;

	dwarf_formudata(dwarf_attr(die, name, &attribute), &value);
	return value;
}

static struct field place_member(Dwarf_Die *member, Dwarf_Die *type)
{
	struct field field = { number(member, DW_AT_data_member_location) * 8,
			       number(member, DW_AT_bit_size) };
	Dwarf_Word bytes = 0;

	dwarf_aggregate_size(type, &bytes);
	if (!field.bits)
		field.bits = bytes * 8;
	else if (dwarf_hasattr(member, DW_AT_data_bit_offset))
		field.bit = number(member, DW_AT_data_bit_offset);
	else /* the older encoding counts from the most significant bit */
		field.bit += bytes * 8 - number(member, DW_AT_bit_offset) - field.bits;
	return field;
}

/* Resolves "a.b.c", looking through anonymous structs and unions. */
static struct field find_member(Dwarf_Die *parent, const char *path)
{
	const char *dot = strchr(path, '.');
	Dwarf_Attribute attribute;
	Dwarf_Die member, type;

	for (int end = dwarf_child(parent, &member); !end;
	     end = dwarf_siblingof(&member, &member)) {
		const char *name = dwarf_diename(&member);

		if (dwarf_tag(&member) != DW_TAG_member ||
		    (name && !first_word_is(path, '.', name)))
			continue;
		if (!dwarf_formref_die(dwarf_attr(&member, DW_AT_type, &attribute), &type) ||
		    dwarf_peel_type(&type, &type))
			continue;

		struct field outer = place_member(&member, &type);
		if (name && !dot)
			return outer;
		struct field inner = find_member(&type, name ? dot + 1 : path);
		if (inner.bits)
			return (struct field){ outer.bit + inner.bit, inner.bits };
	}
	return (struct field){ 0 };
}

static void learn_struct(Dwarf_Die *die)
{
	const char *name = dwarf_diename(die);

	if (!name || dwarf_hasattr(die, DW_AT_declaration))
		return;
	/* Since 2.28 this name belongs to an unrelated struct. */
	if (!strcmp(name, "ncclDevComm") && !find_member(die, "buffSizes").bits)
		return;
	for (struct wanted *w = wanted; w < wanted + ARRAY_SIZE(wanted); w++) {
		if (w->field->bits || !listed(w->types, name))
			continue;
		if (*w->path)
			*w->field = find_member(die, w->path);
		else
			w->field->bits = number(die, DW_AT_byte_size) * 8;
	}
}

bool layout_read_dwarf(Elf *libnccl)
{
	Dwarf *dwarf = dwarf_begin_elf(libnccl, DWARF_C_READ, NULL);
	Dwarf_CU *unit = NULL;
	Dwarf_Die root, die;

	if (!dwarf)
		return false;
	while (!dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL))
		for (int end = dwarf_child(&root, &die); !end; end = dwarf_siblingof(&die, &die))
			if (dwarf_tag(&die) == DW_TAG_structure_type)
				learn_struct(&die);
	dwarf_end(dwarf);

	const bool required[] = {
#define X(name, types, path, required) required,
		LAYOUT_FIELDS(X)
#undef X
	};

	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
		if (required[i] && !wanted[i].field->bits)
			die("libnccl's DWARF lacks struct %s %s", wanted[i].types, wanted[i].path);
	return true;
}
