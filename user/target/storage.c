#include "target/storage.h"

#include <string.h>

#include "target/machine.h"

bool binary_find_constants(const struct binary *binary, GElf_Shdr *section)
{
	size_t names;

	if (elf_getshdrstrndx(binary->elf, &names))
		return false;
	for (Elf_Scn *at = NULL; (at = binary_next_section(binary, at, SHT_PROGBITS, section));)
		if (!(section->sh_flags & SHF_WRITE) &&
		    strcmp(elf_strptr(binary->elf, names, section->sh_name) ?: "", ".rodata") == 0)
			return true;
	return false;
}

static bool is_program(const struct binary *binary)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(binary->elf, i, &segment); i++)
		if (segment.p_type == PT_INTERP)
			return true;
	return false;
}

bool binary_find_tls_module(const struct binary *binary, uint64_t *slot)
{
	GElf_Shdr header;
	GElf_Rela entry;

	for (Elf_Scn *at = NULL; (at = binary_next_section(binary, at, SHT_RELA, &header));) {
		Elf_Data *data = elf_getdata(at, NULL);

		/* One with a symbol can name another file's module. */
		for (int i = 0; data && gelf_getrela(data, i, &entry); i++)
			if (GELF_R_TYPE(entry.r_info) == machine_tls_module_relocation &&
			    !GELF_R_SYM(entry.r_info)) {
				*slot = entry.r_offset;
				return true;
			}
	}
	*slot = 0;
	return is_program(binary);
}
