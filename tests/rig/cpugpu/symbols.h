/* The symbols of the loaded libnccl, from its own file or from an unstripped original. */
#ifndef CPUGPU_SYMBOLS_H
#define CPUGPU_SYMBOLS_H

#include <libelf.h>
#include <stdbool.h>
#include <stddef.h>

struct symbol {
	char *name;
	void *address;
	size_t size;
	bool is_function;
};

/* Copies the .symtab of `file`. Exits if it has none, or is not the build loaded at `base`. */
void symbols_load(Elf *file, char *base);

/* Steps through the symbols, starting from and ending with NULL. */
const struct symbol *symbols_next(const struct symbol *previous);
const struct symbol *symbols_find(const char *name);

#endif
