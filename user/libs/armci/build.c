/*
 * The probes go on the profiling names, such as PARMCI_Get. ARMCI_Get is the same code in ARMCI-MPI
 * and a wrapper in ComEx, and a profiler may have replaced it in either.
 */
#include "libs/armci/build.h"

#include <stdio.h>
#include <string.h>

#include "libs/armci/functions.h"
#include "libs/frames.h"

#define PROFILING_PREFIX "PARMCI_"

static const char *const flavour_names[] = {
	[ARMCI_UNKNOWN_FLAVOUR] = "",
	[ARMCI_OVER_MPI] = "ARMCI-MPI",
	[ARMCI_OVER_COMEX] = "ComEx",
};

static bool imports(const struct binary *binary, const char *name)
{
	GElf_Shdr header;
	Elf_Data *data = elf_getdata(binary_next_section(binary, NULL, SHT_DYNSYM, &header), NULL);
	GElf_Sym entry;

	for (int i = 0; data && gelf_getsym(data, i, &entry); i++)
		if (entry.st_shndx == SHN_UNDEF &&
		    strcmp(elf_strptr(binary->elf, header.sh_link, entry.st_name) ?: "", name) == 0)
			return true;
	return false;
}

static bool constants_hold(const struct binary *binary, const char *text)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL;
	     (section = binary_next_section(binary, section, SHT_PROGBITS, &header));) {
		uint64_t available;
		const uint8_t *bytes = binary_bytes_at(binary, header.sh_addr, &available);

		if ((header.sh_flags & (SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR)) == SHF_ALLOC &&
		    bytes && memmem(bytes, MIN(available, header.sh_size), text, strlen(text)))
			return true;
	}
	return false;
}

static bool has_symbols(const struct binary *binary)
{
	symbol_list symbols = { 0 };

	binary_list_symbols(binary, PROFILING_PREFIX, &symbols);
	free(symbols.items);
	return symbols.count;
}

/* Stripping leaves the functions' names in their error messages. */
bool armci_is_in(const struct binary *binary)
{
	return has_symbols(binary) ||
	       (!binary_has_symtab(binary) && imports(binary, "MPI_Barrier") &&
		constants_hold(binary, PROFILING_PREFIX));
}

static enum armci_flavour flavour_of(const struct binary *binary)
{
	if (binary_defines(binary, "ARMCII_GLOBAL_STATE"))
		return ARMCI_OVER_MPI;
	if (binary_defines(binary, "comex_init") || imports(binary, "comex_init"))
		return ARMCI_OVER_COMEX;
	return ARMCI_UNKNOWN_FLAVOUR;
}

static void note_extents(struct armci_build *build, const struct binary *binary,
			 const symbol_list *symbols)
{
	if (build->flavour == ARMCI_UNKNOWN_FLAVOUR || symbols->count > ARMCI_MOST_EXTENTS)
		return;
	vector_for_each(symbols, symbol) {
		struct armci_extent extent = { .bytes = symbol->size };

		if (binary_file_offset(binary, symbol->address, &extent.file_offset))
			build->extents[build->extent_count++] = extent;
	}
}

bool armci_may_call_from(const struct armci_build *build, uint64_t file_offset)
{
	for (size_t i = 0; i < MIN(build->extent_count, ARMCI_MOST_EXTENTS); i++)
		if (file_offset - build->extents[i].file_offset < build->extents[i].bytes)
			return true;
	return !build->extent_count;
}

static const struct symbol *find_function(const symbol_list *symbols, const char *public_name)
{
	vector_for_each(symbols, symbol)
		if (strcmp(symbol->name + 1, public_name) == 0 && symbol->bytes && symbol->size)
			return symbol;
	return NULL;
}

static bool add_function(struct armci_build *armci, const struct binary *binary,
			 const symbol_list *symbols, size_t number)
{
	const struct armci_function *function = &armci_functions[number];
	const struct symbol *symbol = find_function(symbols, function->name);
	struct build *build = &armci->build;
	size_t said = strlen(build->untimed);

	armci->layout.signatures[number] = function->signature;
	if (!symbol)
		return true;

	struct symbol named = { function->name, symbol->address, symbol->size, symbol->bytes };
	bool added = frames_add_function(build, binary, &named, number, DETAIL_COLL);

	landmarks_add(&build->landmarks, binary, symbol, function->name, number);
	if (function->wraps_mpi && armci->flavour != ARMCI_UNKNOWN_FLAVOUR)
		build->untimed[said] = '\0';
	return added;
}

bool armci_examine(const struct binary *binary, enum detail detail, struct build *build,
		   struct error *error)
{
	struct armci_build *armci = (struct armci_build *)build;
	symbol_list symbols = { 0 };
	bool added = true;

	if (!has_symbols(binary))
		return fail(error,
			    "its ARMCI has been stripped of symbols, so only the MPI calls that "
			    "ARMCI makes can be traced; install the program's debug symbols, or "
			    "run a build that is not stripped");
	armci->flavour = flavour_of(binary);
	build->detail = detail;
	snprintf(build->version, sizeof(build->version), "%s", flavour_names[armci->flavour]);
	snprintf(build->basis, sizeof(build->basis), "table");
	binary_list_symbols(binary, PROFILING_PREFIX, &symbols);
	binary_list_symbols(binary, "parmci_", &symbols);
	note_extents(armci, binary, &symbols);
	for (size_t number = 0; added && number < armci_function_count; number++)
		added = add_function(armci, binary, &symbols, number);
	free(symbols.items);
	if (!added || !build->site_count)
		return fail(error, "the code of its ARMCI functions cannot be probed, so it is "
				   "probably damaged; install it again");
	if (armci->flavour == ARMCI_UNKNOWN_FLAVOUR)
		snprintf(build->note, sizeof(build->note),
			 "This ARMCI is neither ARMCI-MPI nor ComEx, so its vector transfers have "
			 "no shape and ARMCI_Rmw has no bytes");
	return true;
}
