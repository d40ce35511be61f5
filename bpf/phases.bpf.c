// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/* The probes of any library's start-up. A hit is little more than a time. */
#include "meter.bpf.h"
#include "phase_records.h"
#include "tap.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_TAPS);
	__type(key, __u32);
	__type(value, struct phase_layout);
} layouts SEC(".maps");

/* A start-up that failed may have left none, so a read that fails is no loss of ours. */
static __always_inline void read_comm(const struct phase_layout *at, __u64 comm,
				      struct phase_record *record)
{
	struct hit trial = { 0 };
	__u64 group = comm;

	if (at->group)
		READ(&trial, group, comm + at->group);
	if (at->id)
		READ(&trial, record->comm, comm + at->id);
	READ(&trial, record->rank, comm + at->rank);
	READ(&trial, record->nranks, group + at->size);
	if (trial.failed || !at->rank)
		record->nranks = 0;
}

static __always_inline __u64 find_world(const struct phase_layout *at, __u64 code_base)
{
	__u64 address = code_base + at->world;

	if (at->world_is_loaded)
		bpf_probe_read_user(&address, sizeof(address), (const void *)address);
	return address + at->world_then;
}

static __always_inline void on_hit(struct pt_regs *regs, __u64 cookie)
{
	__u32 tap = COOKIE_TAP(cookie);
	const struct phase_layout *at = bpf_map_lookup_elem(&layouts, &tap);
	struct phase_record *record;
	struct hit hit;

	if (!at || !hit_open(&hit, cookie) || !(record = record_open(&hit, 0, sizeof(*record))))
		return;
	record->stack = RETURN_SLOT(regs);
	record->first = ARG1(regs);
	record->second = ARG2(regs);
	record->third = ARG3(regs);
	record->result = RESULT(regs);
	record->is_held = bpf_get_current_task_btf()->ptrace;
	record->comm = record->rank = record->nranks = 0;
	if (cookie & PHASE_COMM_IS_ARGUMENT)
		read_comm(at, record->first, record);
	else if (cookie & PHASE_COMM_IS_WORLD)
		read_comm(at, find_world(at, hit.state->code_base), record);
	record_close(&hit, record, sizeof(*record));
}
