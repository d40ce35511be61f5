/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* All that the probes know of x86-64: the few kernel types they read, and how to read them. */
#ifndef VMLINUX_X86_64_H
#define VMLINUX_X86_64_H

/* The leading registers, whose order is kernel ABI. */
struct pt_regs {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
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
	struct pid *thread_pid;
	struct thread_struct thread;
} __attribute__((preserve_access_index));

#define ARG1(regs) ((regs)->di)
#define ARG2(regs) ((regs)->si)
#define ARG3(regs) ((regs)->dx)
#define ARG4(regs) ((regs)->cx)

/* A pthread_t is the address of the thread's control block, which is also its TLS base. */
static __always_inline __u64 current_pthread(void)
{
	return bpf_get_current_task_btf()->thread.fsbase;
}

#endif
