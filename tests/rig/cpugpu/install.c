/*
 * libnccl links the CUDA runtime statically, so symbol interposition cannot reach
 * it. Each cudaXxx entry point in .symtab is overwritten with a jump instead, in
 * this process only. NCCL's own functions and the file on disk stay as they are.
 */
#include <ctype.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>

#include "cpugpu.h"
#include "function.h"
#include "layout.h"
#include "runtime.h"
#include "symbols.h"
#include "util.h"

#ifndef __x86_64__
#error "cpugpu writes x86-64 jumps"
#endif

enum { MOV_RAX = 0xb8, MOV_RDI = 0xbf, LONGEST_PATCH = 22 };

static uint8_t *emit_mov(uint8_t *code, uint8_t opcode, const void *value)
{
	code[0] = 0x48;
	code[1] = opcode;
	memcpy(code + 2, &value, sizeof(value));
	return code + 2 + sizeof(value);
}

static void redirect(int memory, const struct symbol *function)
{
	void *target = runtime_function(function->name);
	uint8_t patch[LONGEST_PATCH], *code = patch;

	if (!target) {
		code = emit_mov(code, MOV_RDI, function->name);
		target = runtime_unsupported;
	}
	code = emit_mov(code, MOV_RAX, target);
	*code++ = 0xff; /* jmp *%rax */
	*code++ = 0xe0;
	if (pwrite(memory, patch, code - patch, (off_t)function->address) != code - patch)
		die("cannot patch %s: %m", function->name);
}

/* Not by mprotect(): a uprobe that is attached while the code is writable never fires. */
static void redirect_runtime(void)
{
	int memory = open("/proc/self/mem", O_WRONLY | O_CLOEXEC), redirected = 0;

	if (memory < 0)
		die("/proc/self/mem: %m");
	for (const struct symbol *symbol = NULL; (symbol = symbols_next(symbol));)
		if (symbol->is_function && symbol->size >= LONGEST_PATCH &&
		    !strncmp(symbol->name, "cuda", 4) && isupper(symbol->name[4])) {
			redirect(memory, symbol);
			redirected++;
		}
	close(memory);
	if (!redirected)
		die("libnccl has no statically linked CUDA runtime");
}

void *cpugpu_find(const char *name)
{
	const struct symbol *symbol = symbols_find(name);

	return symbol ? symbol->address : NULL;
}

/* The file is neither open nor mapped afterwards. */
static void read_library(const char *path, char *base)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC), version;

	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (elf_kind(elf) != ELF_K_ELF)
		die("cannot read %s", path);
	symbols_load(elf, base);

	int (*get_version)(int *) = cpugpu_find("ncclGetVersion");
	if (!get_version || get_version(&version))
		die("not an NCCL library");
	layout_load(elf, version);
	elf_end(elf);
	close(fd);
}

void cpugpu_install(void *libnccl, const char *symbol_file)
{
	struct link_map *map;

	if (dlinfo(libnccl, RTLD_DI_LINKMAP, &map))
		die("%s", dlerror());
	read_library(symbol_file ?: map->l_name, (char *)map->l_addr);
	redirect_runtime();
	function_init();

	/* Keep NCCL away from what is not simulated. */
	setenv("NCCL_CUMEM_ENABLE", "0", 0);
	setenv("NCCL_CUMEM_HOST_ENABLE", "0", 0);
	setenv("NCCL_PAT_ENABLE", "0", 0);
}
