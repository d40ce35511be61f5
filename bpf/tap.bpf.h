/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What every probe file needs: its tap, reads that may fail, and records. */
#ifndef TAP_BPF_H
#define TAP_BPF_H

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "peek.bpf.h"
#include "tap.h"
#include VMLINUX_H

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_TAPS);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct tap_state);
} taps SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, ALARM_RING + 1);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_RINGBUF);
			__uint(max_entries, 4096);
		});
} rings SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} no_programs SEC(".maps");

/*
 * From Linux 6.13 a program's stack can be one block for each CPU, which a uprobe that preempts
 * it overwrites. A program that holds a tail call keeps the thread's own stack, even if that is on
 * a path that is never taken.
 */
static __always_inline void keep_thread_stack(struct pt_regs *regs)
{
	bpf_tail_call(regs, &no_programs, 0);
}

/* One hit's way to its ring. */
struct hit {
	struct tap_state *state;
	void *ring;
	__u32 tap, cookie;
	long failed; /* a read has failed since the last record */
};

static __always_inline bool hit_open(struct hit *hit, __u32 cookie)
{
	__u32 tap = COOKIE_TAP(cookie);

	*hit = (struct hit){ bpf_map_lookup_elem(&taps, &tap), .tap = tap, .cookie = cookie };
	if (hit->state)
		hit->ring = bpf_map_lookup_elem(&rings, &hit->state->ring);
	return hit->state && hit->ring;
}

static __always_inline void hit_lose(struct hit *hit, enum loss cause)
{
	__sync_fetch_and_add(&hit->state->lost[cause], 1);
	__sync_fetch_and_add(&hit->state->lost_total, 1);
}

/* Fills `destination` from the target's memory. A failure voids the next record. */
#define READ(hit, destination, address) \
	((hit)->failed |= \
	 bpf_probe_read_user(&(destination), sizeof(destination), (const void *)(address)))

/* The same, from a glance if it has that. */
#define TAKE(hit, destination, glance, address) \
	((hit)->failed |= GLIMPSE(destination, glance, address))

/*
 * Fixes a value in a register here, for the verifier's sake: a bounds check is then made on the
 * register that is used, and loads from the context are not merged into one at a variable offset.
 */
#define PIN(value) asm volatile("" : "+r"(value))

/* As commbpf's /proc shows it. The kernel's own helper knows only the thread's innermost one. */
static __always_inline __u32 current_tid(struct tap_state *state, struct task_struct *task)
{
	__u32 own = task->pid;

	if (!state->translate_tids)
		return own;

	__u64 *remembered = &state->tids[own % REMEMBERED_TIDS],
	      pair = *(volatile __u64 *)remembered;

	if (pair >> 32 == own)
		return pair;

	struct pid *pid = task->thread_pid;
	__u64 level = pid->level - state->pid_depth;
	/* Never near this bound, but older verifiers lose track of a product's range. */
	__u64 offset = level * bpf_core_type_size(struct upid) % 4096;
	__u32 tid;

	/* `nr` is the first member of an entry. */
	bpf_probe_read_kernel(&tid, sizeof(tid), (char *)&pid->numbers + offset);
	*remembered = (__u64)own << 32 | tid;
	return tid;
}

/* Records are filled where they lie: a uprobe can be preempted, so no scratch space is safe. */
static __always_inline void *record_open(struct hit *hit, __u32 kind, __u64 bytes)
{
	struct record_header *header = bpf_ringbuf_reserve(hit->ring, bytes, 0);

	if (!header) {
		hit_lose(hit, LOSS_RING_FULL);
		return NULL;
	}

	struct task_struct *task = bpf_get_current_task_btf();

	header->time_ns = bpf_ktime_get_ns();
	header->lost = hit->state->lost_total;
	header->tid = current_tid(hit->state, task);
	header->cookie = hit->cookie;
	header->kind = kind;
	((__u64 *)header->thread_name)[0] = ((const __u64 *)task->comm)[0];
	((__u64 *)header->thread_name)[1] = ((const __u64 *)task->comm)[1];
	return header;
}

/*
 * A wakeup costs the target more than the rest of a hit, so the reader gets one for each quarter
 * of the ring and otherwise comes by on a timer. Returns whether the record was sent.
 */
static __always_inline bool record_send(struct hit *hit, void *record, __u64 bytes, bool is_urgent)
{
	if (hit->failed) {
		bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
		hit_lose(hit, LOSS_READ_FAILED);
		return false;
	}
	__u64 into_quarter = bpf_ringbuf_query(hit->ring, BPF_RB_PROD_POS) % (RING_BYTES / 4);
	bool wake = is_urgent || into_quarter < bytes + BPF_RINGBUF_HDR_SZ;

	bpf_ringbuf_submit(record, wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
	return true;
}

static __always_inline bool record_close(struct hit *hit, void *record, __u64 bytes)
{
	return record_send(hit, record, bytes, false);
}

#endif
