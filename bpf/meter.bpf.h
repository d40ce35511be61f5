/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* The program of every probe file. It keeps count of what the hits cost, muted ones too. */
#ifndef METER_BPF_H
#define METER_BPF_H

#include "tap.bpf.h"

/* A prime, so that the timed hits do not keep in step with a job's pattern of calls. */
#define TIMED_ONE_IN 17

/* A program that seems to take longer has been preempted. */
#define LONGEST_PROGRAM_NS 200000

/* Each probe file defines this. It is called only for a live tap. */
static __always_inline void on_hit(struct pt_regs *regs, __u64 cookie);

__noinline int meter_read(__u32 tap, __u64 began_ns)
{
	__u64 ended_ns = bpf_ktime_get_ns(), taken_ns = ended_ns - began_ns;
	/* Most hits are not timed, so do not pay for reading the clock. */
	__u64 clock_ns = bpf_ktime_get_ns() - ended_ns;
	struct tap_state *state = bpf_map_lookup_elem(&taps, &tap);

	if (!state)
		return 0;
	taken_ns -= clock_ns < taken_ns ? clock_ns : 0;
	if (taken_ns > LONGEST_PROGRAM_NS)
		taken_ns = LONGEST_PROGRAM_NS;
	__sync_fetch_and_add(&state->program_ns, TIMED_ONE_IN * taken_ns);
	if (!state->limit_ns || tap_cost_ns(state) < state->limit_ns || state->overspent)
		return 0;
	state->overspent = true;

	void *alarm = bpf_map_lookup_elem(&rings, &(__u32){ ALARM_RING });

	if (alarm)
		bpf_ringbuf_output(alarm, &tap, sizeof(tap), BPF_RB_FORCE_WAKEUP);
	return 0;
}

SEC("uprobe")
int probe(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	__u32 tap = COOKIE_TAP(cookie);
	struct tap_state *state = bpf_map_lookup_elem(&taps, &tap);

	if (!state) {
		keep_thread_stack(regs);
		return 0;
	}

	__u64 *hits = &state->hits[COOKIE_IS_STEPPED(cookie)];

	__sync_fetch_and_add(hits, 1);
	if (!state->live)
		return 0;

	__u64 began_ns = *hits % TIMED_ONE_IN ? 0 : bpf_ktime_get_ns();

	on_hit(regs, cookie);
	if (began_ns)
		meter_read(tap, began_ns);
	return 0;
}

#endif
