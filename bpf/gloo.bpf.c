// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/*
 * Gloo's probes, each at the start of a call: Gloo reports a timeout by throwing, and PyTorch says
 * how a work ended by calling one function or another. They copy, and the decoder checks.
 */
#include "gloo_objects.bpf.h"
#include "meter.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_TAPS);
	__type(key, __u32);
	__type(value, struct gloo_layout);
} layouts SEC(".maps");

static __always_inline struct gloo_layout *open_with_layout(struct hit *hit, __u32 cookie)
{
	__u32 tap = COOKIE_TAP(cookie);

	return hit_open(hit, cookie) ? bpf_map_lookup_elem(&layouts, &tap) : NULL;
}

__noinline int on_call(__u32 cookie, __u64 options)
{
	__u64 site = COOKIE_SITE(cookie), context = 0;
	struct gloo_call_record *record;
	struct hit hit;
	struct gloo_layout *at = open_with_layout(&hit, cookie);

	if (!at || site >= GLOO_COLLECTIVES)
		return 0;

	__u64 buffer_at = at->buffer_at[site], buffer = PEEK(__u64, options + buffer_at);

	record = record_open(&hit, site, sizeof(*record));
	if (!record)
		return 0;
	record->code_base = hit.state->code_base;
	/* An allreduce has a vector of buffers, all of one size. */
	record->buffer_bytes =
		buffer_at ? buffer_bytes(site == GLOO_ALLREDUCE ? PEEK(__u64, buffer) : buffer)
			  : -1;
	READ(&hit, record->options, options);
	READ(&hit, context, options);
	READ(&hit, record->member, context + at->rank_at);
	READ(&hit, record->base, context + at->rank_at + sizeof(record->member));
	return record_close(&hit, record, sizeof(*record));
}

__noinline int on_enqueue(__u32 cookie, __u64 group, __u64 work)
{
	struct hit hit;
	struct gloo_layout *at = open_with_layout(&hit, cookie);
	struct gloo_enqueue_record *record =
		at ? record_open(&hit, GLOO_ENQUEUE, sizeof(*record)) : NULL;

	if (!record)
		return 0;
	record->base.work = work;
	read_class(record->base.class_name, work);
	read_group(&record->group, at, group);
	return record_close(&hit, record, sizeof(*record));
}

__noinline int on_work(__u32 cookie, __u64 work)
{
	struct hit hit;
	struct gloo_work_record *record =
		open_with_layout(&hit, cookie)
			? record_open(&hit, COOKIE_SITE(cookie), sizeof(*record))
			: NULL;

	if (!record)
		return 0;
	record->work = work;
	read_class(record->class_name, work);
	return record_close(&hit, record, sizeof(*record));
}

__noinline int on_post(__u32 cookie, __u64 group, int peer, int tag)
{
	struct hit hit;
	struct gloo_layout *at = open_with_layout(&hit, cookie);
	struct gloo_post_record *record =
		at ? record_open(&hit, COOKIE_SITE(cookie), sizeof(*record)) : NULL;

	if (!record)
		return 0;
	record->peer = peer;
	record->tag = tag;
	read_group(&record->group, at, group);
	return record_close(&hit, record, sizeof(*record));
}

/* `owner` is the address of a smart pointer: to a buffer once posted, to an exception after. */
__noinline int on_request(__u32 cookie, __u64 work, __u64 owner)
{
	__u64 site = COOKIE_SITE(cookie), owned = 0;
	struct hit hit;
	struct gloo_request_record *record =
		open_with_layout(&hit, cookie) ? record_open(&hit, site, sizeof(*record)) : NULL;

	if (!record)
		return 0;
	READ(&hit, owned, owner);
	record->work = work;
	record->buffer_bytes = site == GLOO_POSTED ? buffer_bytes(owned) : -1;
	record->failed = site == GLOO_WAITED && owned;
	return record_close(&hit, record, sizeof(*record));
}

static __always_inline void on_hit(struct pt_regs *regs, __u64 cookie)
{
	__u32 site = COOKIE_SITE(cookie);
	__u64 first = ARG1(regs), second = ARG2(regs), third = ARG3(regs);
	__u64 fourth = ARG4(regs), fifth = ARG5(regs);

	PIN(first);
	PIN(second);
	PIN(third);
	PIN(fourth);
	PIN(fifth);
	switch (site) {
	case 0 ... GLOO_COLLECTIVES - 1:
		on_call(cookie, first);
		break;
	case GLOO_ENQUEUE:
		on_enqueue(cookie, first, PEEK(__u64, second));
		break;
	case GLOO_EXECUTE:
		on_work(cookie, PEEK(__u64, first));
		break;
	case GLOO_FINISH:
	case GLOO_FINISH_FAILED:
		on_work(cookie, first);
		break;
	/* These return an object, whose address comes before `this`. */
	case GLOO_SEND:
	case GLOO_RECV:
		on_post(cookie, second, fourth, fifth);
		break;
	case GLOO_RECV_ANY:
		on_post(cookie, second, -1, fourth);
		break;
	case GLOO_POSTED:
		on_request(cookie, first, third);
		break;
	case GLOO_WAITED:
		on_request(cookie, first, second);
		break;
	}
}
