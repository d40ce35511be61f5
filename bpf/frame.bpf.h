/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* For libraries whose calls are timed from their entry to their own exits. */
#ifndef FRAME_BPF_H
#define FRAME_BPF_H

#include "frame_records.h"
#include "tap.bpf.h"

static __always_inline bool is_entry(__u32 cookie)
{
	return FRAME_EVENT(cookie) == FRAME_ENTRY || FRAME_EVENT(cookie) == FRAME_ENTRY_AND_LEAVE;
}

static __always_inline void read_frame(struct hit *hit, __u64 stack, struct frame_record *record)
{
	record->stack = stack;
	READ(hit, record->return_address, stack);
}

/*
 * Copies the first `count` arguments of a function at its entry. Stack slots past its last hold
 * the caller's own data, or zeros at the very top of a stack.
 */
static __always_inline void read_arguments(const struct pt_regs *regs, __u64 *arguments,
					   const __u32 count)
{
	const __u64 passed[] = { ARG1(regs), ARG2(regs), ARG3(regs),
				 ARG4(regs), ARG5(regs), ARG6(regs) };

	__builtin_memcpy(arguments, passed, sizeof(passed));
	bpf_probe_read_user(arguments + REGISTER_ARGUMENTS,
			    sizeof(*arguments) * (count - REGISTER_ARGUMENTS),
			    (const void *)STACK_ARGUMENT(regs, REGISTER_ARGUMENTS + 1));
}

#endif
