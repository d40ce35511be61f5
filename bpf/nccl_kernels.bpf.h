/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* The hooks through which NCCL passes on its kernels' timestamps, if a plugin has asked for them.
 */
#ifndef NCCL_KERNELS_BPF_H
#define NCCL_KERNELS_BPF_H

#include "nccl_proxy.bpf.h"

/* Each channel has a ring of these, and the GPU does not wait for it to be read. */
struct stamp {
	__u64 counter, gpu_ns;
};

#define STAMPS 64

/* `holder` is a batch of proxy ops and `index` one of them, or else it is a work op, with no time.
 */
__noinline int on_kernel(__u32 cookie, __u64 holder, __u32 index, __u64 gpu_ns)
{
	bool starts = (cookie & NCCL_SITE_MASK) == NCCL_SITE_KERNEL_START;
	struct hit hit;
	const struct nccl_layout *at = open_with_layout(&hit, cookie);
	struct nccl_kernel_record *record;
	struct stamp stamp;
	__u64 rings, counter, word;
	__u32 owner;
	__u8 func;

	if (!at || !(record = record_open(
			     &hit, starts ? NCCL_RECORD_KERNEL_START : NCCL_RECORD_KERNEL_STOP,
			     sizeof(*record))))
		return 0;

	struct nccl_kernel_key *key = &record->key;

	if (at->kernel_hooks == NCCL_KERNELS_BY_PROXY) {
		__u64 sub = sub_address(at, holder, index);

		record->event = sub;
		READ(&hit, word, sub + at->sub_connection);
		READ(&hit, owner, word + at->connection_owner);
		READ(&hit, func, holder + at->args_func);
		*key = (struct nccl_kernel_key){ { current_pthread(), owner }, .func = func };
		READ(&hit, key->number, holder + at->args_number);
		READ(&hit, key->channel, sub + at->sub_channel);
		READ(&hit, counter, sub + at->sub_base);
		READ(&hit, rings, sub + (starts ? at->sub_starts : at->sub_ends));
	} else {
		record->event = holder;
		READ(&hit, word, holder + at->work_starts);
		READ(&hit, counter, holder + at->work_counter);
		*key = (struct nccl_kernel_key){ { word, 0 }, .number = counter };
		READ(&hit, key->channel, holder + at->work_channel);
		READ(&hit, rings, holder + (starts ? at->work_starts : at->work_ends));
	}
	READ(&hit, stamp,
	     rings + ((__u64)key->channel * STAMPS + counter % STAMPS) * sizeof(stamp));
	record->is_stale = stamp.counter != counter;
	record->gpu_ns = at->kernel_hooks == NCCL_KERNELS_BY_PROXY ? gpu_ns : stamp.gpu_ns;
	record_close(&hit, record, sizeof(*record));
	return 0;
}

#endif
