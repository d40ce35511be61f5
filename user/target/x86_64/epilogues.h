/* Finds branches that the kernel emulates, to stand for the returns that it would single-step. */
#ifndef TARGET_X86_64_EPILOGUES_H
#define TARGET_X86_64_EPILOGUES_H

#include "target/x86_64/instructions.h"

/*
 * Appends sites that together see each return of `function` once. `code` has, in order of address,
 * that function and all that it jumps to.
 */
void x86_list_early_exits(const struct binary *binary, const struct symbol *function,
			  const instruction_list *code, exit_site_list *sites);

#endif
