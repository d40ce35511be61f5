/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What NCCL's probes need of an x86-64 frame besides the first four arguments. */
#ifndef NCCL_FRAME_BPF_H
#define NCCL_FRAME_BPF_H

#include "tap.bpf.h"

/* The rest of the kernel's struct, whose order is ABI too. */
struct whole_regs {
	struct pt_regs leading;
	__u64 orig_ax, ip, cs, flags, sp;
};

#define ARG5(regs) ((regs)->r8)
#define ARG6(regs) ((regs)->r9)
#define PROBED_ADDRESS(regs) (((const struct whole_regs *)(regs))->ip)

/* Only where the function has yet to touch its stack. */
#define ARG7_ADDRESS(regs) (((const struct whole_regs *)(regs))->sp + sizeof(__u64))

/* A register that calls preserve, as machine_list_stores() numbers them. */
static __always_inline __u64 saved_register(const struct pt_regs *regs, __u32 number)
{
	__u64 value;

	/* The verifier allows no variable offset into the context. */
	bpf_probe_read_kernel(&value, sizeof(value), &regs->r15 + number);
	return value;
}

#endif
