// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/*
 * NCCL's probes. One program serves every site, so that a process needs one link. Plans, tasks
 * and proxy ops are recycled at once, so all that is wanted of them is copied during the hit.
 *
 * Handlers are global functions, which keeps this frame small and has each verified once. Those
 * that take the registers are static, since early 5.15 kernels pass a global one no pt_regs.
 */
#include "meter.bpf.h"
#include "nccl_calls.bpf.h"
#include "nccl_kernels.bpf.h"
#include "nccl_plans.bpf.h"
#include "nccl_proxy.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* Returns whether the tap's layout may be used. */
__noinline int admit(__u32 cookie, __u64 first)
{
	__u32 site = cookie & NCCL_SITE_MASK;
	struct hit hit;
	struct nccl_layout *at = open_with_layout(&hit, cookie);
	__u64 comm = first;

	if (!at)
		return false;
	if (at->trust == NCCL_TRUSTED)
		return true;
	if (site == NCCL_SITE_CALL)
		READ(&hit, comm, first + at->info_comm);
	else if (site == NCCL_SITE_PLAN && at->version >= NCCL_SINCE_PROFILER)
		READ(&hit, comm, first + at->plan_comm);
	/* Then only the arguments are read, and every version has those in the same places. */
	if (site == NCCL_SITE_CALL && !comm && !hit.failed && at->trust == NCCL_UNCHECKED)
		return true;

	/* A hit with no communicator to show counts as before the attach, until a check fails. */
	if (site == NCCL_SITE_CALL || site == NCCL_SITE_PLAN || site == NCCL_SITE_STAGE_ALL ||
	    site == NCCL_SITE_STAGE_ONE) {
		if (fits_layout(at, comm))
			at->trust = NCCL_TRUSTED;
		else if (at->trust == NCCL_UNCHECKED)
			at->trust = NCCL_MISMATCHED;
	}
	if (at->trust == NCCL_MISMATCHED)
		hit_lose(&hit, LOSS_LAYOUT_MISMATCH);
	return at->trust == NCCL_TRUSTED;
}

static __always_inline void on_hit(struct pt_regs *regs, __u64 cookie)
{
	__u32 tap = COOKIE_TAP(cookie);
	const struct nccl_layout *at = bpf_map_lookup_elem(&layouts, &tap);

	if (!at || !admit(cookie, ARG1(regs)))
		return;

	__u64 first = ARG1(regs), second = ARG2(regs), third = ARG3(regs), fourth = ARG4(regs);

	PIN(first);
	PIN(second);
	PIN(third);
	PIN(fourth);
	switch (cookie & NCCL_SITE_MASK) {
	case NCCL_SITE_CALL:
		on_call(cookie, first, RETURN_SLOT(regs), FRAME_POINTER(regs));
		break;
	case NCCL_SITE_API:
		on_api(regs, cookie);
		break;
	case NCCL_SITE_STAGE_ALL:
		on_stage_all(cookie, first, at->comm_colls);
		break;
	case NCCL_SITE_STAGE_ONE:
		on_stage_one(cookie, second, fourth);
		break;
	case NCCL_SITE_PLAN:
	case NCCL_SITE_CAPTURE:
		on_plan(cookie, plan_argument(cookie, first, second, fourth), PROBED_ADDRESS(regs));
		break;
	case NCCL_SITE_KERNEL_START:
	case NCCL_SITE_KERNEL_STOP:
		if (at->kernel_hooks == NCCL_KERNELS_BY_THREAD)
			first = stored_into(regs, cookie);
		on_kernel(cookie, first, second, third);
		break;
	case NCCL_SITE_OP_START:
		on_op(cookie, second, first, NCCL_RECORD_OP_START);
		break;
	case NCCL_SITE_OP_STOP:
		on_op(cookie, second, first, NCCL_RECORD_OP_STOP);
		break;
	case NCCL_SITE_BATCH_START:
		on_batch(cookie, at, regs, NCCL_RECORD_OP_START);
		break;
	case NCCL_SITE_BATCH_STOP:
		on_batch(cookie, at, regs, NCCL_RECORD_OP_STOP);
		break;
	case NCCL_SITE_STEP_STATE:
		on_step(regs, cookie, NCCL_RECORD_STEP_STATE);
		break;
	case NCCL_SITE_STEP_STOP:
		on_step(regs, cookie, NCCL_RECORD_STEP_STOP);
		break;
	case NCCL_SITE_CONTROL:
		on_control(regs, cookie);
		break;
	}
}
