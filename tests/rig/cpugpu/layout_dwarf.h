#ifndef CPUGPU_LAYOUT_DWARF_H
#define CPUGPU_LAYOUT_DWARF_H

#include <libelf.h>
#include <stdbool.h>

/* Fills in `layout`. Returns false if there is no DWARF; exits if it lacks a required field. */
bool layout_read_dwarf(Elf *libnccl);

#endif
