/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* The proxy thread. Its `args` is a batch of ops, which NCCL calls subs. */
#ifndef NCCL_PROXY_BPF_H
#define NCCL_PROXY_BPF_H

#include "nccl_comm.bpf.h"

#define MOST_SUBS 128

static __always_inline __u64 sub_address(const struct nccl_layout *at, __u64 args, __u32 index)
{
	return args + at->args_subs + (__u64)index * at->sub_size;
}

/* NCCL never initialises this, so at an op's start its page may not be there yet. */
static __always_inline void read_bytes(const struct nccl_layout *at, __u64 sub, __u64 *bytes)
{
	if (at->sub_bytes == NCCL_ABSENT ||
	    bpf_probe_read_user(bytes, sizeof(*bytes), (const void *)(sub + at->sub_bytes)))
		*bytes = NCCL_UNKNOWN_BYTES;
}

/* Global, because a batch's probe calls it in a loop. */
__noinline int on_op(__u32 cookie, __u64 args, __u32 index, __u32 kind)
{
	struct hit hit;
	const struct nccl_layout *at = open_with_layout(&hit, cookie);
	struct nccl_op_record *record;
	struct glance glance;
	__u64 word = 0;
	__u32 owner;

	if (!at || !(record = record_open(&hit, kind, sizeof(*record))))
		return 0;

	__u64 sub = sub_address(at, args, index);

	record->sub = sub;
	record->sends = !!(cookie & NCCL_SITE_SENDS);
	GLANCE(glance, sub + at->sub_connection);
	TAKE(&hit, record->connection, glance, sub + at->sub_connection);
	TAKE(&hit, record->channel, glance, sub + at->sub_channel);
	TAKE(&hit, record->peer, glance, sub + at->sub_peer);
	TAKE(&hit, record->steps, glance, sub + at->sub_steps);
	READ(&hit, owner, record->connection + at->connection_owner);
	record->proxy = (struct nccl_proxy_id){ current_pthread(), owner };
	read_bytes(at, sub, &record->bytes);
	GLANCE(glance, args + at->args_number);
	TAKE(&hit, record->number, glance, args + at->args_number);
	TAKE(&hit, record->slice_steps, glance, args + at->args_slice_steps);
	TAKE(&hit, record->chunk_size, glance, args + at->args_chunk_size);
	TAKE_OR(&hit, record->func, glance, args, at->args_func, 0);
	if (kind == NCCL_RECORD_OP_STOP)
		READ(&hit, word, args + at->args_waiter);
	record->awaited = word != 0;
	/* Before the profiler, a collective's op has its root in place of the peer. */
	if (at->connection_net != NCCL_ABSENT && !(record->number & 1)) {
		READ(&hit, word, record->connection + at->connection_net);
		READ(&hit, record->peer,
		     word + (record->sends ? at->net_send_peer : at->net_recv_peer));
	}

	bool wakes = hit.state->wants_wakeup;

	if (wakes)
		hit.state->wants_wakeup = 0;
	record_send(&hit, record, sizeof(*record), wakes);
	return 0;
}

/* For a site that is a store to a member. */
static __always_inline __u64 stored_into(const struct pt_regs *regs, __u32 cookie)
{
	return saved_register(regs, (cookie >> NCCL_SITE_SHIFT) % NCCL_SITE_REGISTERS);
}

/* A batch that cannot be read still gives one op, whose failure is counted. */
static __always_inline void on_batch(__u32 cookie, const struct nccl_layout *at,
				     const struct pt_regs *regs, __u32 kind)
{
	__u64 args = stored_into(regs, cookie);
	__u32 count;

	if (bpf_probe_read_user(&count, sizeof(count), (const void *)(args + at->args_sub_count)))
		count = 1;
	for (__u32 index = 0; index < MOST_SUBS && index < count; index++)
		on_op(cookie, args, index, kind);
}

static __noinline int on_step(struct pt_regs *regs, __u32 cookie, __u32 kind)
{
	struct hit hit;
	const struct nccl_layout *at = open_with_layout(&hit, cookie);
	__u64 index = ARG1(regs), args = ARG2(regs), state = ARG4(regs), fifth = ARG5(regs);
	__u32 slice_steps, step = ARG3(regs);

	PIN(index);
	PIN(args);
	PIN(state);
	PIN(fifth);
	if (!at)
		return 0;
	if (at->version < NCCL_SINCE_PROFILER) {
		__u64 first = index;

		index = args;
		args = first;
	} else if (at->version < NCCL_SINCE_SINGLE_STEPS) {
		state = fifth;
	}
	READ(&hit, slice_steps, args + at->args_slice_steps);
	/* Before the profiler, the hook is called for each of the raw steps in one transfer. */
	if (at->version < NCCL_SINCE_PROFILER && slice_steps && step % slice_steps)
		return 0;

	struct nccl_step_record *record = record_open(&hit, kind, sizeof(*record));
	__u64 sub = sub_address(at, args, index);

	if (!record)
		return 0;
	record->sub = sub;
	record->sends = !!(cookie & NCCL_SITE_SENDS);
	record->step = step;
	record->state = state;
	record->slice_steps = slice_steps;
	READ(&hit, record->channel, sub + at->sub_channel);
	if (kind == NCCL_RECORD_STEP_STOP) {
		/* When several receives end at once, 2.26 passes the first one's step for all. */
		READ(&hit, record->step, sub + at->sub_done);
		record->step -= slice_steps;
	} else {
		read_bytes(at, sub, &record->bytes);
	}
	record_close(&hit, record, sizeof(*record));
	return 0;
}

static __noinline int on_control(struct pt_regs *regs, __u32 cookie)
{
	struct hit hit;
	const struct nccl_layout *at = open_with_layout(&hit, cookie);
	struct nccl_control_record *record;

	if (!at || !(record = record_open(&hit, NCCL_RECORD_CONTROL, sizeof(*record))))
		return 0;
	record->appended = ARG2(regs);
	record->state = ARG3(regs);
	if (at->version < NCCL_SINCE_PROFILER) {
		record->state = ARG4(regs);
		/* For the states that have no count, this may be a page that was never touched. */
		bpf_probe_read_user(&record->appended, sizeof(record->appended),
				    (const void *)(ARG1(regs) + at->args_number));
	}
	record_close(&hit, record, sizeof(*record));
	return 0;
}

#endif
