#include "target/binary.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "target/machine.h"
#include "util/text.h"

/*
 * The first four bytes of each symbol's name, or 0 if it is not defined. PyTorch has half a million
 * names, in no order and over tens of megabytes, so a search reads these instead.
 */
struct name_starts {
	uint32_t *items;
	size_t count;
};

bool binary_open(struct binary *binary, const char *path)
{
	struct stat status;
	GElf_Ehdr header;

	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return false;
	binary->debug_file = NULL;
	binary->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (binary->fd < 0)
		return false;
	binary->starts = NEW(struct name_starts);
	elf_version(EV_CURRENT);
	binary->elf = elf_begin(binary->fd, ELF_C_READ_MMAP, NULL);
	if (gelf_getehdr(binary->elf, &header) && header.e_machine == machine_elf_type &&
	    header.e_ident[EI_CLASS] == ELFCLASS64)
		return true;
	binary_close(binary);
	return false;
}

void binary_close(struct binary *binary)
{
	if (binary->debug_file)
		binary_close(binary->debug_file);
	free(binary->debug_file);
	if (binary->starts)
		free(binary->starts->items);
	free(binary->starts);
	elf_end(binary->elf);
	close(binary->fd);
}

Elf_Scn *binary_next_section(const struct binary *binary, Elf_Scn *section, unsigned type,
			     GElf_Shdr *header)
{
	while ((section = elf_nextscn(binary->elf, section)))
		if (gelf_getshdr(section, header) && header->sh_type == type)
			break;
	return section;
}

/* The file whose symbols are used. */
static const struct binary *symbol_source(const struct binary *binary)
{
	GElf_Shdr header;

	if (binary->debug_file &&
	    binary_next_section(binary->debug_file, NULL, SHT_SYMTAB, &header))
		return binary->debug_file;
	return binary;
}

bool binary_has_symtab(const struct binary *binary)
{
	GElf_Shdr header;

	return binary_next_section(symbol_source(binary), NULL, SHT_SYMTAB, &header);
}

bool binary_has_section(const struct binary *binary, const char *name)
{
	GElf_Shdr header;
	size_t names;

	if (elf_getshdrstrndx(binary->elf, &names))
		return false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
		    strstr(elf_strptr(binary->elf, names, header.sh_name) ?: "", name))
			return true;
	return false;
}

const uint8_t *binary_bytes_at(const struct binary *binary, uint64_t address, uint64_t *available)
{
	size_t file_bytes;
	const uint8_t *file = (const uint8_t *)elf_rawfile(binary->elf, &file_bytes);
	GElf_Phdr segment;

	for (int i = 0; file && gelf_getphdr(binary->elf, i, &segment); i++) {
		uint64_t into = address - segment.p_vaddr;

		if (segment.p_type != PT_LOAD || into >= segment.p_filesz ||
		    segment.p_offset > file_bytes || into >= file_bytes - segment.p_offset)
			continue;
		*available = MIN(segment.p_filesz, file_bytes - segment.p_offset) - into;
		return file + segment.p_offset + into;
	}
	*available = 0;
	return NULL;
}

bool binary_file_offset(const struct binary *binary, uint64_t address, uint64_t *offset)
{
	uint64_t available;
	const uint8_t *bytes = binary_bytes_at(binary, address, &available);

	if (bytes)
		*offset = bytes - (const uint8_t *)elf_rawfile(binary->elf, NULL);
	return bytes;
}

bool binary_code_address(const struct binary *binary, uint64_t offset, uint64_t *address)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(binary->elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
		    offset - segment.p_offset < segment.p_filesz) {
			*address = segment.p_vaddr + offset - segment.p_offset;
			return true;
		}
	return false;
}

struct symbol_table {
	Elf *elf;
	Elf_Data *data;
	size_t names; /* their section */
};

/* NULL unless the file defines it. */
static const char *read_symbol(const struct symbol_table *table, size_t index, GElf_Sym *entry)
{
	return gelf_getsym(table->data, index, entry) && entry->st_shndx != SHN_UNDEF
		       ? elf_strptr(table->elf, table->names, entry->st_name)
		       : NULL;
}

static void read_starts(const struct symbol_table *table, struct name_starts *starts)
{
	GElf_Sym entry;

	starts->count = MIN(table->data->d_size / sizeof(entry), INT_MAX);
	starts->items = must(calloc(starts->count + 1, sizeof(*starts->items)));
	for (size_t i = 0; i < starts->count; i++)
		starts->items[i] = text_start(read_symbol(table, i, &entry) ?: "");
}

static void list_symbols(const struct binary *binary, const char *prefix, bool only_functions,
			 symbol_list *symbols)
{
	const struct binary *source = symbol_source(binary);
	GElf_Shdr header = { 0 };
	/* .symtab holds all that .dynsym does. */
	Elf_Scn *section = binary_next_section(source, NULL, SHT_SYMTAB, &header)
				   ?: binary_next_section(source, NULL, SHT_DYNSYM, &header);
	struct symbol_table table = { source->elf, elf_getdata(section, NULL), header.sh_link };
	struct name_starts own = { 0 }, *starts = source->starts ?: &own;
	size_t length = strlen(prefix);
	uint32_t wanted = text_start(prefix);
	uint32_t mask = length < sizeof(mask) ? (1u << 8 * length) - 1 : UINT32_MAX;

	if (table.data && !starts->items)
		read_starts(&table, starts);
	for (size_t i = 0; i < starts->count; i++) {
		if ((starts->items[i] & mask) != wanted)
			continue;

		GElf_Sym entry;
		const char *name = read_symbol(&table, i, &entry);
		uint64_t available;

		if (!name || strncmp(name, prefix, length) != 0 ||
		    (only_functions && GELF_ST_TYPE(entry.st_info) != STT_FUNC))
			continue;

		const uint8_t *bytes = binary_bytes_at(binary, entry.st_value, &available);

		vector_push(symbols, { name, entry.st_value, entry.st_size,
				       entry.st_size <= available ? bytes : NULL });
	}
	free(own.items);
}

void binary_list_symbols(const struct binary *binary, const char *prefix, symbol_list *symbols)
{
	list_symbols(binary, prefix, false, symbols);
}

void binary_list_functions(const struct binary *binary, symbol_list *functions)
{
	list_symbols(binary, "", true, functions);
}

bool binary_find_symbol(const struct binary *binary, const char *name, struct symbol *symbol)
{
	symbol_list candidates = { 0 };
	int found = 0;

	binary_list_symbols(binary, name, &candidates);
	vector_for_each(&candidates, candidate)
		if (strcmp(candidate->name, name) == 0) {
			*symbol = *candidate;
			found++;
		}
	free(candidates.items);
	return found == 1;
}

bool binary_defines(const struct binary *binary, const char *name)
{
	struct symbol symbol;

	return binary_find_symbol(binary, name, &symbol);
}

const char *binary_string_at(const struct binary *binary, uint64_t address)
{
	uint64_t available;
	const uint8_t *text = binary_bytes_at(binary, address, &available);

	return address && text && memchr(text, '\0', available) ? (const char *)text : NULL;
}

void binary_build_id(const struct binary *binary, char *hex, size_t size)
{
	const void *id;
	ssize_t bytes = dwelf_elf_gnu_build_id(binary->elf, &id);

	*hex = '\0';
	for (ssize_t i = 0; i < bytes && 2 * (size_t)i + 2 < size; i++)
		snprintf(hex + 2 * i, 3, "%02x", ((const uint8_t *)id)[i]);
}
