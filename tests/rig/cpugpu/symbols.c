#include "symbols.h"

#include <gelf.h>
#include <string.h>

#include "util.h"

static struct symbol *symbols;
static size_t nsymbols;

/* Stripping a library leaves its code segment where it was. */
static bool same_code_segment(Elf *file, const char *base)
{
	const Elf64_Ehdr *header = (const void *)base;
	const Elf64_Phdr *loaded = (const void *)(base + header->e_phoff);
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(file, i, &segment); i++)
		for (int j = 0; segment.p_flags & PF_X && j < header->e_phnum; j++)
			if (segment.p_type == PT_LOAD && loaded[j].p_vaddr == segment.p_vaddr &&
			    loaded[j].p_memsz == segment.p_memsz)
				return true;
	return false;
}

static Elf_Data *symbol_table(Elf *file, size_t *strings)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB) {
			*strings = header.sh_link;
			return elf_getdata(section, NULL);
		}
	die("libnccl has no .symtab: name the original with --symbols");
}

void symbols_load(Elf *file, char *base)
{
	size_t strings;
	Elf_Data *table = symbol_table(file, &strings);
	GElf_Sym symbol;

	if (!same_code_segment(file, base))
		die("the symbols are those of another library");
	symbols = must(calloc(table->d_size / sizeof(symbol), sizeof(*symbols)));
	for (int i = 0; gelf_getsym(table, i, &symbol); i++) {
		const char *name = elf_strptr(file, strings, symbol.st_name);

		if (name && symbol.st_shndx != SHN_UNDEF)
			symbols[nsymbols++] = (struct symbol){
				must(strdup(name)),
				base + symbol.st_value,
				symbol.st_size,
				GELF_ST_TYPE(symbol.st_info) == STT_FUNC,
			};
	}
}

const struct symbol *symbols_next(const struct symbol *previous)
{
	const struct symbol *next = previous ? previous + 1 : symbols;

	return next < symbols + nsymbols ? next : NULL;
}

const struct symbol *symbols_find(const char *name)
{
	for (size_t i = 0; i < nsymbols; i++)
		if (!strcmp(symbols[i].name, name))
			return &symbols[i];
	return NULL;
}
