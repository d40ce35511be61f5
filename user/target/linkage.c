/* What a file tells the loader and the unwinder: its relocations and its functions' extents. */
#include <dwarf.h>
#include <string.h>

#include "target/binary.h"

/* Finds one by the address that it fills in or, if `name` is not NULL, by its symbol and any other
 * address. */
static bool find_relocation(const struct binary *binary, uint64_t slot, const char *name,
			    GElf_Rela *entry, GElf_Sym *symbol)
{
	GElf_Shdr header, table_header;

	for (Elf_Scn *section = NULL;
	     (section = binary_next_section(binary, section, SHT_RELA, &header));) {
		Elf_Scn *table = elf_getscn(binary->elf, header.sh_link);
		Elf_Data *data = elf_getdata(section, NULL), *symbols = elf_getdata(table, NULL);

		if (!gelf_getshdr(table, &table_header))
			continue;
		for (int i = 0; data && gelf_getrela(data, i, entry); i++) {
			if (name ? !GELF_R_SYM(entry->r_info) || entry->r_offset == slot
				 : entry->r_offset != slot)
				continue;
			if (!gelf_getsym(symbols, GELF_R_SYM(entry->r_info), symbol))
				*symbol = (GElf_Sym){ 0 };

			const char *its =
				elf_strptr(binary->elf, table_header.sh_link, symbol->st_name);

			if (!name || (its && strcmp(its, name) == 0 && !entry->r_addend))
				return true;
		}
	}
	return false;
}

/* A linker lists the PLT's in the order of their slots. Returns its symbol's name, or NULL. */
static const char *find_stub_relocation(const struct binary *binary, uint64_t slot,
					GElf_Rela *entry, GElf_Sym *symbol)
{
	GElf_Shdr header, table_header;

	for (Elf_Scn *section = NULL;
	     (section = binary_next_section(binary, section, SHT_RELA, &header));) {
		Elf_Scn *table = elf_getscn(binary->elf, header.sh_link);
		Elf_Data *data = elf_getdata(section, NULL);

		if (gelf_getrela(data, 0, entry) &&
		    gelf_getrela(data, (slot - entry->r_offset) / sizeof(slot), entry) &&
		    entry->r_offset == slot && gelf_getshdr(table, &table_header) &&
		    gelf_getsym(elf_getdata(table, NULL), GELF_R_SYM(entry->r_info), symbol))
			return elf_strptr(binary->elf, table_header.sh_link, symbol->st_name);
	}
	return NULL;
}

uint64_t binary_slot_target(const struct binary *binary, uint64_t slot)
{
	GElf_Rela entry;
	GElf_Sym symbol;
	bool found = find_stub_relocation(binary, slot, &entry, &symbol) ||
		     find_relocation(binary, slot, NULL, &entry, &symbol);

	if (!found || symbol.st_shndx == SHN_UNDEF || GELF_ST_TYPE(symbol.st_info) != STT_FUNC)
		return 0;
	return symbol.st_value + entry.r_addend;
}

uint64_t binary_slot_for(const struct binary *binary, const char *name)
{
	GElf_Rela entry;
	GElf_Sym symbol;

	return find_relocation(binary, 0, name, &entry, &symbol) ? entry.r_offset : 0;
}

uint64_t binary_other_slot_for(const struct binary *binary, const char *name, uint64_t slot)
{
	GElf_Rela entry;
	GElf_Sym symbol;

	return find_relocation(binary, slot, name, &entry, &symbol) ? entry.r_offset : 0;
}

const char *binary_stub_slot_name(const struct binary *binary, uint64_t slot)
{
	GElf_Rela entry;
	GElf_Sym symbol;

	return find_stub_relocation(binary, slot, &entry, &symbol);
}

const char *binary_string_in(const struct binary *binary, const struct symbol *array, size_t index)
{
	uint64_t pointer;
	GElf_Rela entry;
	GElf_Sym symbol;

	if (!array->bytes || index >= array->size / sizeof(pointer))
		return NULL;
	memcpy(&pointer, array->bytes + index * sizeof(pointer), sizeof(pointer));
	/* In a shared library a pointer's value stands in its relocation. */
	if (find_relocation(binary, array->address + index * sizeof(pointer), NULL, &entry,
			    &symbol))
		pointer = entry.r_addend;
	return binary_string_at(binary, pointer);
}

/* .eh_frame_hdr, in the one encoding that linkers give it. Addresses count from its own. */
struct frame_index {
	uint8_t version, frames_encoding, count_encoding, table_encoding;
	int32_t frames;
	uint32_t count;
};

struct frame_entry {
	int32_t code, description;
};

/* The start of an FDE. `code` counts from its own address. */
struct frame_description {
	uint32_t length, common;
	int32_t code;
	uint32_t code_bytes;
};

static bool copy_from(const struct binary *binary, uint64_t address, void *to, size_t size)
{
	uint64_t available;
	const uint8_t *bytes = binary_bytes_at(binary, address, &available);

	return bytes && available >= size && memcpy(to, bytes, size);
}

static uint64_t find_frame_index(const struct binary *binary, struct frame_index *index)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(binary->elf, i, &segment); i++)
		if (segment.p_type == PT_GNU_EH_FRAME &&
		    copy_from(binary, segment.p_vaddr, index, sizeof(*index)) &&
		    index->frames_encoding == (DW_EH_PE_pcrel | DW_EH_PE_sdata4) &&
		    index->count_encoding == DW_EH_PE_udata4 &&
		    index->table_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4))
			return segment.p_vaddr;
	return 0;
}

bool binary_function_around(const struct binary *binary, uint64_t address, struct symbol *function)
{
	struct frame_index index;
	struct frame_entry entry, before = { 0 };
	struct frame_description description;
	uint64_t base = find_frame_index(binary, &index), available;

	for (uint64_t low = 0, high = base ? index.count : 0; low < high;) {
		uint64_t middle = (low + high) / 2;

		if (!copy_from(binary, base + sizeof(index) + middle * sizeof(entry), &entry,
			       sizeof(entry)))
			return false;
		if (base + entry.code > address) {
			high = middle;
		} else {
			before = entry;
			low = middle + 1;
		}
	}

	uint64_t start = base + before.code, at = base + before.description;

	/* If the two starts agree, the description is encoded as this expects. */
	if (!before.description || !copy_from(binary, at, &description, sizeof(description)) ||
	    at + offsetof(struct frame_description, code) + description.code != start ||
	    address - start >= description.code_bytes)
		return false;
	*function = (struct symbol){ "", start, description.code_bytes,
				     binary_bytes_at(binary, start, &available) };
	return function->size <= available;
}

uint64_t binary_code_shift(const struct binary *binary)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(binary->elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
			return segment.p_vaddr - segment.p_offset;
	return 0;
}

uint64_t binary_image_end(const struct binary *binary)
{
	GElf_Phdr segment;
	uint64_t end = 0;

	for (int i = 0; gelf_getphdr(binary->elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD)
			end = MAX(end, segment.p_vaddr + segment.p_memsz);
	return end;
}
