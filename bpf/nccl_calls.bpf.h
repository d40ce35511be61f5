/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* API calls. */
#ifndef NCCL_CALLS_BPF_H
#define NCCL_CALLS_BPF_H

#include "nccl_comm.bpf.h"

/* A function in the midst of a call. */
struct caller {
	__u64 return_address, stack, frame_pointer;
};

static __always_inline struct caller caller_at(__u64 return_slot, __u64 frame_pointer)
{
	return (struct caller){ PEEK(__u64, return_slot), return_slot + sizeof(__u64),
				frame_pointer };
}

/* If the caller is one of NCCL's public functions, goes on to its own and returns true. */
__noinline int pass_wrapper(const struct nccl_layout *at, __u64 code_base, struct caller *caller)
{
	if (!at || !caller)
		return false;
	for (int i = 0; i < NCCL_MOST_WRAPPERS && at->wrappers[i].returns_to; i++) {
		struct unwind_rule rule = at->wrappers[i];

		if (code_base + rule.returns_to != caller->return_address)
			continue;

		__u64 end = rule.frame_bytes +
			    (rule.from_frame_pointer ? caller->frame_pointer : caller->stack);

		*caller = caller_at(end - sizeof(__u64), rule.saved_at
								 ? PEEK(__u64, end - rule.saved_at)
								 : caller->frame_pointer);
		return true;
	}
	return false;
}

/* Returns 0 if a probe `is_inner` and the public function above it cannot be passed. */
static __always_inline __u64 find_program(const struct hit *hit, const struct nccl_layout *at,
					  __u64 return_slot, __u64 frame_pointer, bool is_inner)
{
	struct caller caller = caller_at(return_slot, frame_pointer);

	if (is_inner && !pass_wrapper(at, hit->state->code_base, &caller))
		return 0;
	/* ncclBcast calls ncclBroadcast. */
	pass_wrapper(at, hit->state->code_base, &caller);
	return caller.return_address;
}

static __always_inline void close_call(struct hit *hit, const struct nccl_layout *at,
				       struct nccl_call_record *record, struct glance *glance,
				       __u64 comm)
{
	if (is_comm(at, comm))
		read_comm(hit, at, comm, glance, &record->comm);
	else
		record->comm = (struct nccl_comm){ 0 };
	record_close(hit, record, sizeof(*record));
}

/* Every public function hands its arguments on in an ncclInfo. */
__noinline int on_call(__u32 cookie, __u64 info, __u64 return_slot, __u64 frame_pointer)
{
	struct hit hit;
	const struct nccl_layout *at = open_with_layout(&hit, cookie);
	struct nccl_call_record *record;
	struct glance glance;
	__u64 comm;

	if (!at || !(record = record_open(&hit, NCCL_RECORD_CALL, sizeof(*record))))
		return 0;
	GLANCE(glance, info);
	TAKE(&hit, record->arguments.func, glance, info + at->info_func);
	TAKE(&hit, record->arguments.input, glance, info + at->info_input);
	TAKE(&hit, record->arguments.output, glance, info + at->info_output);
	TAKE(&hit, record->arguments.count, glance, info + at->info_count);
	TAKE(&hit, record->arguments.dtype, glance, info + at->info_dtype);
	TAKE(&hit, record->arguments.root, glance, info + at->info_root);
	TAKE(&hit, comm, glance, info + at->info_comm);
	record->return_address = find_program(&hit, at, return_slot, frame_pointer, true);
	close_call(&hit, at, record, &glance, comm);
	return 0;
}

/* The public function itself, with the parameters of nccl.h. */
static __noinline int on_api(struct pt_regs *regs, __u32 cookie)
{
	__u32 func = COOKIE_SITE(cookie) >> NCCL_SITE_SHIFT;
	struct hit hit;
	const struct nccl_layout *at = open_with_layout(&hit, cookie);
	struct nccl_call_record *record;
	struct glance glance;

	if (!at || !(record = record_open(&hit, NCCL_RECORD_CALL, sizeof(*record))))
		return 0;

	struct nccl_arguments *passed = &record->arguments;
	__u64 fifth = ARG5(regs), comm = ARG6(regs);

	*passed =
		(struct nccl_arguments){ ARG1(regs), ARG2(regs), ARG3(regs), func, ARG4(regs), 0 };
	PIN(fifth);
	PIN(comm);
	switch (func % NCCL_API_FORMS) {
	case NCCL_API_BROADCAST:
	case NCCL_API_SCATTER:
	case NCCL_API_GATHER:
		passed->root = fifth;
		break;
	case NCCL_API_REDUCE:
		passed->root = comm;
		READ(&hit, comm, STACK_ARGUMENT(regs, 7));
		break;
	case NCCL_API_ALL_GATHER:
	case NCCL_API_ALL_TO_ALL:
		comm = fifth;
		break;
	case NCCL_API_SEND:
	case NCCL_API_RECV:
		*passed = (struct nccl_arguments){ 0,	 ARG1(regs), ARG2(regs),
						   func, ARG3(regs), ARG4(regs) };
		comm = fifth;
		break;
	}
	record->return_address =
		find_program(&hit, at, RETURN_SLOT(regs), FRAME_POINTER(regs), false);
	close_call(&hit, at, record, &glance, comm);
	return 0;
}

#endif
