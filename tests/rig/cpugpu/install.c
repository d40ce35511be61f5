/*
 * libnccl links the CUDA runtime statically, so symbol interposition cannot reach
 * it. Each cudaXxx entry point in .symtab is overwritten with a jump instead, in
 * this process only. NCCL's own functions and the file on disk stay as they are.
 */
#include <ctype.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <gelf.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#include "cpugpu.h"
#include "layout.h"
#include "runtime.h"
#include "schedule.h"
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

static void redirect(uint8_t *code, const char *name)
{
	void *target = runtime_function(name);

	if (!target) {
		code = emit_mov(code, MOV_RDI, must(strdup(name)));
		target = runtime_unsupported;
	}
	code = emit_mov(code, MOV_RAX, target);
	code[0] = 0xff; /* jmp *%rax */
	code[1] = 0xe0;
}

/* Whole segments, so that /proc/PID/maps looks as it does in a real job. */
static void protect_code(Elf *elf, uintptr_t base, int protection)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		size_t slack = segment.p_vaddr % getpagesize();

		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
		    mprotect((void *)(base + segment.p_vaddr - slack), segment.p_memsz + slack,
			     protection))
			die("mprotect: %m");
	}
}

static Elf_Data *symbol_table(Elf *elf, size_t *strings)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB) {
			*strings = header.sh_link;
			return elf_getdata(section, NULL);
		}
	die("libnccl has no .symtab");
}

void cpugpu_install(void *libnccl)
{
	int (*get_version)(int *) = dlsym(libnccl, "ncclGetVersion");
	int version, redirected = 0;
	const int *func_table = NULL;
	size_t strings, func_rows = 0;
	struct link_map *map;
	GElf_Sym symbol;

	if (!get_version || get_version(&version) || dlinfo(libnccl, RTLD_DI_LINKMAP, &map))
		die("not an NCCL library");
	int fd = open(map->l_name, O_RDONLY | O_CLOEXEC);
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (!elf)
		die("cannot read %s", map->l_name);
	Elf_Data *symbols = symbol_table(elf, &strings);
	layout_load(elf, version);

	protect_code(elf, map->l_addr, PROT_READ | PROT_WRITE | PROT_EXEC);
	for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
		const char *name = elf_strptr(elf, strings, symbol.st_name);
		void *address = (void *)(map->l_addr + symbol.st_value);

		if (!name)
			continue;
		if (!strcmp(name, "ncclDevFuncRowToId")) {
			func_table = address;
			func_rows = symbol.st_size / sizeof(int);
		} else if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC &&
			   symbol.st_size >= LONGEST_PATCH && !strncmp(name, "cuda", 4) &&
			   isupper(name[4])) {
			redirect(address, name);
			redirected++;
		}
	}
	protect_code(elf, map->l_addr, PROT_READ | PROT_EXEC);
	elf_end(elf);
	close(fd);

	if (!redirected)
		die("libnccl has no statically linked CUDA runtime");
	schedule_init(version, func_table, func_rows);

	/* Keep NCCL away from what is not simulated. */
	setenv("NCCL_CUMEM_ENABLE", "0", 0);
	setenv("NCCL_CUMEM_HOST_ENABLE", "0", 0);
	setenv("NCCL_PAT_ENABLE", "0", 0);
}
