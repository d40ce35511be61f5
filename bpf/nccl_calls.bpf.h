/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* API calls. */
#ifndef NCCL_CALLS_BPF_H
#define NCCL_CALLS_BPF_H

#include "nccl_comm.bpf.h"

static __always_inline void close_call(struct hit *hit, const struct nccl_layout *at,
				       struct nccl_call_record *record, __u64 comm)
{
	if (is_comm(at, comm))
		read_comm(hit, at, comm, &record->comm);
	else
		record->comm = (struct nccl_comm){ 0 };
	record_close(hit, record, sizeof(*record));
}

/* Every public function hands its arguments on in an ncclInfo. */
__noinline int on_call(__u32 cookie, __u64 info)
{
	struct hit hit;
	const struct nccl_layout *at = open_with_layout(&hit, cookie);
	struct nccl_call_record *record;
	__u64 comm;

	if (!at || !(record = record_open(&hit, NCCL_RECORD_CALL, sizeof(*record))))
		return 0;
	READ(&hit, record->arguments.func, info + at->info_func);
	READ(&hit, record->arguments.input, info + at->info_input);
	READ(&hit, record->arguments.output, info + at->info_output);
	READ(&hit, record->arguments.count, info + at->info_count);
	READ(&hit, record->arguments.dtype, info + at->info_dtype);
	READ(&hit, record->arguments.root, info + at->info_root);
	READ(&hit, comm, info + at->info_comm);
	close_call(&hit, at, record, comm);
	return 0;
}

/* The public function itself, with the parameters of nccl.h. */
static __noinline int on_api(struct pt_regs *regs, __u32 cookie)
{
	__u32 func = COOKIE_SITE(cookie) >> NCCL_SITE_SHIFT;
	struct hit hit;
	const struct nccl_layout *at = open_with_layout(&hit, cookie);
	struct nccl_call_record *record;

	if (!at || !(record = record_open(&hit, NCCL_RECORD_CALL, sizeof(*record))))
		return 0;

	struct nccl_arguments *passed = &record->arguments;
	__u64 fifth = ARG5(regs), comm = ARG6(regs);

	*passed =
		(struct nccl_arguments){ ARG1(regs), ARG2(regs), ARG3(regs), func, ARG4(regs), 0 };
	PIN(fifth);
	PIN(comm);
	switch (func) {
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
	close_call(&hit, at, record, comm);
	return 0;
}

#endif
