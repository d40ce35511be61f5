/* The symbols of Gloo and of PyTorch's c10d in one file. */
#ifndef LIBS_GLOO_SYMBOLS_H
#define LIBS_GLOO_SYMBOLS_H

#include <string.h>

#include "target/binary.h"

/* Both namespaces start so, and one pass through PyTorch's half a million symbols is enough. */
static inline symbol_list gloo_list_symbols(const struct binary *binary)
{
	symbol_list symbols = { 0 };

	binary_list_symbols(binary, "_ZN4", &symbols);
	return symbols;
}

static inline bool gloo_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Or NULL. A name with a dot is a piece or a clone, whose arguments may be anywhere. */
static inline const struct symbol *gloo_find(const symbol_list *symbols, const char *prefix)
{
	vector_for_each(symbols, symbol)
		if (gloo_starts_with(symbol->name, prefix) && !strchr(symbol->name, '.') &&
		    symbol->bytes)
			return symbol;
	return NULL;
}

#endif
