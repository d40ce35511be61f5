/* An ELF file: its symbols, and the bytes at its addresses. Addresses are the file's own. */
#ifndef TARGET_BINARY_H
#define TARGET_BINARY_H

#include <gelf.h>

#include "util/vector.h"

struct binary {
	int fd;
	Elf *elf;
	struct binary *debug_file;  /* or NULL */
	struct name_starts *starts; /* filled by the first search for a symbol; or NULL */
};

/* A function or an object that the file defines. */
struct symbol {
	const char *name;
	uint64_t address, size;
	const uint8_t *bytes; /* all `size` of them, or NULL if the file does not hold them */
};

typedef VECTOR(struct symbol) symbol_list;

/* Returns false unless `path` is a regular ELF file for this architecture. */
bool binary_open(struct binary *binary, const char *path);
void binary_close(struct binary *binary);

/*
 * Takes symbols and DWARF from a separate debug file, if the binary lacks them and there is one.
 * The binary is at `path` in the file system of process `pid`.
 */
void binary_add_debug_file(struct binary *binary, pid_t pid, const char *path);

/* The same, for a file system whose root is this directory. */
void binary_add_debug_file_under(struct binary *binary, const char *root, const char *path);

/* The first section of this type after `section`, which is NULL at the start. */
Elf_Scn *binary_next_section(const struct binary *binary, Elf_Scn *section, unsigned type,
			     GElf_Shdr *header);

bool binary_has_symtab(const struct binary *binary);

/* Whether this very file has a section with this in its name, so compressed ones count too. */
bool binary_has_section(const struct binary *binary, const char *name);

/* Appends the symbols whose names start with `prefix`, compiler-made clones among them. */
void binary_list_symbols(const struct binary *binary, const char *prefix, symbol_list *symbols);

void binary_list_functions(const struct binary *binary, symbol_list *functions);

/* Returns false unless exactly one definition has this name. */
bool binary_find_symbol(const struct binary *binary, const char *name, struct symbol *symbol);

bool binary_defines(const struct binary *binary, const char *name);

/* Also gives how many bytes of the segment the file holds from there on. */
const uint8_t *binary_bytes_at(const struct binary *binary, uint64_t address, uint64_t *available);

bool binary_file_offset(const struct binary *binary, uint64_t address, uint64_t *offset);

/* The reverse, for an offset that lies in code. */
bool binary_code_address(const struct binary *binary, uint64_t offset, uint64_t *address);

/* An instruction's address less its offset. Take it from an address to count from `code_base`. */
uint64_t binary_code_shift(const struct binary *binary);

/* The address just past all that the file puts in memory. */
uint64_t binary_image_end(const struct binary *binary);

/* By the unwinding tables, so it needs no symbol. */
bool binary_function_around(const struct binary *binary, uint64_t address, struct symbol *function);

/* A pointer that the loader sets to this symbol, in whichever file that turns out to be; or 0. */
uint64_t binary_slot_for(const struct binary *binary, const char *name);

/* Some linkers give a function one for its address and another for calls of it. */
uint64_t binary_other_slot_for(const struct binary *binary, const char *name, uint64_t slot);

/* The symbol for a pointer that a stub of the PLT jumps through, or NULL. It needs no search. */
const char *binary_stub_slot_name(const struct binary *binary, uint64_t slot);

/* The function of this file that the loader puts in such a pointer, or 0. */
uint64_t binary_slot_target(const struct binary *binary, uint64_t slot);

const char *binary_string_at(const struct binary *binary, uint64_t address);

/* The string that element `index` of an array of pointers names, or NULL. */
const char *binary_string_in(const struct binary *binary, const struct symbol *array, size_t index);

/* Writes the GNU build id in hex; an empty string if there is none. */
void binary_build_id(const struct binary *binary, char *hex, size_t size);

#endif
