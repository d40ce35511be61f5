/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* All that the probes know of x86-64: the few kernel types they read, and how to read them. */
#ifndef VMLINUX_X86_64_H
#define VMLINUX_X86_64_H

/* The order is kernel ABI. */
struct pt_regs {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	__u64 orig_ax, ip, cs, flags, sp;
};

struct thread_struct {
	unsigned long fsbase;
} __attribute__((preserve_access_index));

struct upid {
	int nr;
} __attribute__((preserve_access_index));

struct pid {
	unsigned int level;
	struct upid numbers[1];
} __attribute__((preserve_access_index));

struct task_struct {
	unsigned int ptrace;
	int pid;
	char comm[16];
	struct pid *thread_pid;
	struct thread_struct thread;
} __attribute__((preserve_access_index));

#define ARG1(regs) ((regs)->di)
#define ARG2(regs) ((regs)->si)
#define ARG3(regs) ((regs)->dx)
#define ARG4(regs) ((regs)->cx)
#define ARG5(regs) ((regs)->r8)
#define ARG6(regs) ((regs)->r9)
#define RESULT(regs) ((regs)->ax)
#define PROBED_ADDRESS(regs) ((regs)->ip)
#define FRAME_POINTER(regs) ((regs)->bp)
#define REGISTER_ARGUMENTS 6

/* These hold where the function has yet to touch its stack, or has restored it. */
#define RETURN_SLOT(regs) ((regs)->sp)
#define STACK_ARGUMENT(regs, number) ((regs)->sp + sizeof(__u64) * ((number)-REGISTER_ARGUMENTS))

#define STACK_POINTER(regs) ((regs)->sp)

/* A va_list. `saved` holds the registers for integers, and then those for doubles. */
struct value_list {
	__u32 integer_offset, double_offset;
	__u64 others, saved;
};

#define SAVED_INTEGERS_BYTES 48
#define SAVED_DOUBLE_BYTES 16
#define SAVED_DOUBLES_BYTES 128

/* In glibc's thread control block, the pointer to the vector of TLS blocks. */
#define TLS_VECTOR_AT 8

/* Whether a conditional branch with this code is taken. An odd code is the opposite of the last. */
static __always_inline bool condition_holds(const struct pt_regs *regs, __u32 code)
{
	enum { CARRY = 0, PARITY = 2, ZERO = 6, SIGN = 7, OVERFLOW = 11 };
	__u32 flags = regs->flags, less = flags >> SIGN ^ flags >> OVERFLOW, holds;

	switch (code / 2) {
	case 0:
		holds = flags >> OVERFLOW;
		break;
	case 1:
		holds = flags >> CARRY;
		break;
	case 2:
		holds = flags >> ZERO;
		break;
	case 3:
		holds = flags >> CARRY | flags >> ZERO;
		break;
	case 4:
		holds = flags >> SIGN;
		break;
	case 5:
		holds = flags >> PARITY;
		break;
	case 6:
		holds = less;
		break;
	default:
		holds = less | flags >> ZERO;
	}
	return (holds ^ code) & 1;
}

/* A register by its place in pt_regs. Those that calls preserve come first. */
static __always_inline __u64 saved_register(const struct pt_regs *regs, __u32 number)
{
	__u64 value;

	/* The verifier allows no variable offset into the context. */
	bpf_probe_read_kernel(&value, sizeof(value), &regs->r15 + number);
	return value;
}

/* A pthread_t is the address of the thread's control block, which is also its TLS base. */
static __always_inline __u64 current_pthread(void)
{
	return bpf_get_current_task_btf()->thread.fsbase;
}

#endif
