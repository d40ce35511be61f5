/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* For libraries whose calls are timed from their entry to their own exits. */
#ifndef FRAME_BPF_H
#define FRAME_BPF_H

#include "epilogue.h"
#include "frame_records.h"
#include "tap.bpf.h"

static __always_inline bool is_entry(__u32 cookie)
{
	return FRAME_EVENT(cookie) == FRAME_ENTRY || FRAME_EVENT(cookie) == FRAME_ENTRY_AND_LEAVE;
}

/* Where the return address lies, or 0 if the call goes on past this exit. */
static __always_inline __u64 exit_stack(const struct pt_regs *regs, __u64 cookie)
{
	union epilogue rest = { .bits = COOKIE_EPILOGUE(cookie) };
	__u64 stack = STACK_POINTER(regs), frame = FRAME_POINTER(regs);

	PIN(stack);
	PIN(frame);
	if (rest.condition && !condition_holds(regs, rest.condition - 1))
		return 0;
	return (rest.from_frame_pointer ? frame : stack) + rest.frame_words * sizeof(__u64);
}

static __always_inline __s32 exit_result(const struct pt_regs *regs, __u64 cookie)
{
	union epilogue rest = { .bits = COOKIE_EPILOGUE(cookie) };

	switch (rest.result_place) {
	case RESULT_IN_REGISTER:
		return saved_register(regs, rest.result);
	case RESULT_ON_STACK:
		return PEEK(__s32, STACK_POINTER(regs) + rest.result);
	case RESULT_CONSTANT:
		return rest.result;
	}
	return RESULT(regs);
}

static __always_inline void read_frame(struct hit *hit, __u64 stack, struct frame_record *record)
{
	record->stack = stack;
	READ(hit, record->return_address, stack);
}

/*
 * Copies the first `count` arguments of a function at its entry, and returns its return address or
 * 0. Stack slots past its last hold the caller's own data, or zeros at the very top of a stack.
 */
static __always_inline __u64 read_arguments(const struct pt_regs *regs, __u64 *arguments,
					    const __u32 count)
{
	/* The return address lies just below those on the stack, so one read gets both. */
	__u64 *below = arguments + REGISTER_ARGUMENTS - 1;
	__u64 return_address =
		bpf_probe_read_user(below, sizeof(*arguments) * (1 + count - REGISTER_ARGUMENTS),
				    (const void *)RETURN_SLOT(regs))
			? PEEK(__u64, RETURN_SLOT(regs))
			: *below;
	const __u64 passed[] = { ARG1(regs), ARG2(regs), ARG3(regs),
				 ARG4(regs), ARG5(regs), ARG6(regs) };

	__builtin_memcpy(arguments, passed, sizeof(passed));
	return return_address;
}

#endif
