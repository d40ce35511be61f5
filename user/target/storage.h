/* Where a file keeps its constants and its thread-local variables. */
#ifndef TARGET_STORAGE_H
#define TARGET_STORAGE_H

#include "target/binary.h"

/* Finds the read-only data, which holds the string literals. */
bool binary_find_constants(const struct binary *binary, GElf_Shdr *section);

/* Finds where the loader puts the file's TLS module number: 0 in a program, where it is 1. */
bool binary_find_tls_module(const struct binary *binary, uint64_t *slot);

#endif
