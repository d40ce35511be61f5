#include "target/registers.h"

#include <asm/perf_regs.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "target/x86_64/instructions.h"

const unsigned machine_stack_register = 7;
const uint32_t machine_preserved_registers = 1 << 3 | 1 << 6 | 0xf << 12;

bool machine_get_registers(pid_t tid, struct registers *registers)
{
	struct user_regs_struct r;

	if (ptrace(PTRACE_GETREGS, tid, NULL, &r))
		return false;
	*registers = (struct registers){
		{ r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11,
		  r.r12, r.r13, r.r14, r.r15 },
		0xffff,
		r.rip,
	};
	return true;
}

const uint64_t machine_sampled_registers = ((2 << PERF_REG_X86_IP) - 1) | 0xff << PERF_REG_X86_R8;

struct registers machine_registers_of_sample(const uint64_t *words)
{
	struct registers registers = {
		{ words[PERF_REG_X86_AX], words[PERF_REG_X86_DX], words[PERF_REG_X86_CX],
		  words[PERF_REG_X86_BX], words[PERF_REG_X86_SI], words[PERF_REG_X86_DI],
		  words[PERF_REG_X86_BP], words[PERF_REG_X86_SP] },
		0xffff,
		words[PERF_REG_X86_IP],
	};

	/* R8 to R15 come next in both orders. */
	memcpy(&registers.values[8], &words[PERF_REG_X86_IP + 1], 8 * sizeof(*words));
	return registers;
}

uint64_t machine_jump_target(const struct binary *binary, const struct symbol *function)
{
	instruction_list code = x86_decode(function);
	uint64_t target = 0;

	vector_for_each(&code, instruction) {
		if (instruction->jumps && !instruction->falls_through && instruction->target)
			target = x86_past_stub(binary, instruction->target);
		if (instruction->jumps || instruction->calls || instruction->returns)
			break;
	}
	free(code.items);
	return target - function->address < function->size ? 0 : target;
}
