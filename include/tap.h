/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What every library's probes share with the loader. A tap is one library in one process. */
#ifndef TAP_H
#define TAP_H

#include <linux/types.h>

#define MAX_TAPS 1024
#define MAX_RINGS 8
/* After those, one that carries nothing but wakeups: a tap has spent its budget. */
#define ALARM_RING MAX_RINGS
#define RING_BYTES (4 << 20)
#define REMEMBERED_TIDS 4
#define THREAD_NAME_BYTES 16

/* A probe's cookie holds its tap, its detail and the library's own number for its kind of site. */
#define COOKIE(tap, detail, site) ((tap) << 16 | (detail) << 14 | (site))
#define COOKIE_TAP(cookie) ((__u32)(cookie) >> 16)
#define COOKIE_DETAIL(cookie) ((cookie) >> 14 & 3)
#define COOKIE_SITE(cookie) ((cookie) % (1 << 14))

/* Its upper half, which records leave out, tells of the probed instruction. */
#define COOKIE_OF_PLACE(is_stepped, epilogue) ((__u64)(is_stepped) << 63 | (__u64)(epilogue) << 32)
#define COOKIE_IS_STEPPED(cookie) ((cookie) >> 63)
#define COOKIE_EPILOGUE(cookie) ((__u32)((cookie) >> 32))

enum loss { LOSS_RING_FULL, LOSS_READ_FAILED, LOSS_LIST_TOO_LONG, LOSS_LAYOUT_MISMATCH, LOSSES };

struct tap_state {
	__u32 live; /* probes are placed one by one; this starts and stops them all at once */
	__u32 ring;
	__u32 translate_tids;	     /* commbpf is in a PID namespace */
	__u32 pid_depth;	     /* how many namespaces below commbpf's the process is */
	__u64 wants_wakeup;	     /* at the next start of something that the reader samples */
	__u64 code_base;	     /* an instruction's address, less its offset in the file */
	__u64 tids[REMEMBERED_TIDS]; /* the kernel's own above the translated one */
	__u64 lost_total;
	__u64 lost[LOSSES];

	/* These two are indexed by whether the kernel single-steps the instruction. */
	__u64 hits[2];
	__u32 trap_ns[2];
	__u64 program_ns; /* from a sample of the hits */
	__u64 limit_ns;	  /* at this cost the probes raise the alarm; 0 for never */
	__u32 overspent;  /* they have */
	__u32 gaps;	  /* between windows, in which what the probes remember may have changed */
} __attribute__((aligned(64))); /* no two processes write to one cache line */

static inline __u64 tap_cost_ns(const struct tap_state *state)
{
	return state->hits[0] * state->trap_ns[0] + state->hits[1] * state->trap_ns[1] +
	       state->program_ns;
}

struct record_header {
	__u64 time_ns; /* CLOCK_MONOTONIC */
	__u32 lost;    /* the tap's losses so far, which tells the reader where a gap lies */
	__u32 tid;
	__u32 cookie; /* of the probe */
	__u32 kind;
	char thread_name[THREAD_NAME_BYTES];
};

#endif
