// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/*
 * ARMCI's probes. A call's counts and descriptors are its caller's to reuse, so they are copied
 * at its entry. If they cannot be, that counts as a loss, and the call is sent without them.
 */
#include "armci_records.h"
#include "frame.bpf.h"
#include "meter.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_TAPS);
	__type(key, __u32);
	__type(value, struct armci_layout);
} layouts SEC(".maps");

struct arguments {
	__u64 stack, list;
	__s32 peer, size;
};

static __always_inline __u64 argument(struct hit *hit, const struct pt_regs *regs,
				      const __u64 *in_registers, __u64 number)
{
	__u64 value = 0, index = number - 1;

	PIN(index);
	if (index < REGISTER_ARGUMENTS)
		return in_registers[index];
	if (number)
		READ(hit, value, STACK_ARGUMENT(regs, number));
	return value;
}

static __always_inline void *call_open(struct hit *hit, const struct arguments *arguments,
				       __u64 bytes)
{
	struct armci_call *call = record_open(hit, FRAME_ENTRY, bytes);

	if (!call)
		return NULL;
	read_frame(hit, arguments->stack, &call->frame);
	call->caller = call->frame.return_address - hit->state->code_base;
	call->peer = arguments->peer;
	call->size = arguments->size;
	return call;
}

/* The gap is put before the call, which can then still be timed. */
static __always_inline void lose_list(struct hit *hit, struct armci_call *call, enum loss cause)
{
	hit_lose(hit, cause);
	call->frame.header.lost = hit->state->lost_total;
}

static __always_inline void send_strided(struct hit *hit, const struct arguments *arguments)
{
	struct armci_strided_call *record = call_open(hit, arguments, sizeof(*record));
	__u64 counts = (__u32)arguments->size + 1ull;

	if (!record)
		return;
	record->listed = 0;
	PIN(counts);
	if (counts > ARMCI_MOST_COUNTS)
		lose_list(hit, &record->call, LOSS_LIST_TOO_LONG);
	else if (bpf_probe_read_user(record->counts, counts * sizeof(*record->counts),
				     (const void *)arguments->list))
		lose_list(hit, &record->call, LOSS_READ_FAILED);
	else
		record->listed = counts;
	record_close(hit, record, sizeof(*record));
}

static __always_inline long read_factors(struct armci_factors *factors, __u64 list, __u64 index)
{
	const struct armci_descriptor *descriptors = (const void *)list;

	return bpf_probe_read_user(factors, sizeof(*factors), &descriptors[index].factors);
}

enum { UNREADABLE = -1, IMPOSSIBLE = -2 };

/* A global function, so that its loop is verified only once. */
__noinline __s64 add_up_descriptors(__u64 list, __u32 count)
{
	__u64 bytes = 0;

	for (__u32 i = 0; i < ARMCI_MOST_DESCRIPTORS && i < count; i++) {
		struct armci_factors factors;

		if (read_factors(&factors, list, i))
			return UNREADABLE;
		bytes += (__u64)(__u32)factors.first * (__u32)factors.second;
		if ((factors.first | factors.second) < 0 || bytes >= ARMCI_MOST_BYTES)
			return IMPOSSIBLE;
	}
	return bytes;
}

static __always_inline void send_vector(struct hit *hit, const struct arguments *arguments)
{
	struct armci_vector_call *record = call_open(hit, arguments, sizeof(*record));
	__u32 count = arguments->size, listed = 0;

	if (!record)
		return;
	if (count > ARMCI_MOST_DESCRIPTORS) {
		record->bytes = IMPOSSIBLE;
		lose_list(hit, &record->call, LOSS_LIST_TOO_LONG);
	} else {
		record->bytes = add_up_descriptors(arguments->list, count);
		if (record->bytes == UNREADABLE)
			lose_list(hit, &record->call, LOSS_READ_FAILED);
	}
	for (; listed < ARMCI_SHOWN_DESCRIPTORS; listed++)
		if ((__s32)listed >= arguments->size ||
		    read_factors(&record->factors[listed], arguments->list, listed))
			break;
	record->listed = listed;
	record_close(hit, record, sizeof(*record));
}

static __always_inline void on_entry(struct hit *hit, const struct pt_regs *regs,
				     struct armci_signature signature)
{
	const __u64 in_registers[] = { ARG1(regs), ARG2(regs), ARG3(regs),
				       ARG4(regs), ARG5(regs), ARG6(regs) };
	struct arguments arguments = {
		.stack = RETURN_SLOT(regs),
		.list = argument(hit, regs, in_registers, signature.list),
		.peer = argument(hit, regs, in_registers, signature.peer),
		.size = argument(hit, regs, in_registers, signature.size),
	};

	if (signature.form == ARMCI_STRIDED) {
		send_strided(hit, &arguments);
	} else if (signature.form == ARMCI_VECTOR) {
		send_vector(hit, &arguments);
	} else {
		struct armci_call *call = call_open(hit, &arguments, sizeof(*call));

		if (call)
			record_close(hit, call, sizeof(*call));
	}
}

static __always_inline void on_exit(struct hit *hit, __u64 stack)
{
	struct frame_record *record =
		stack ? record_open(hit, FRAME_EVENT(hit->cookie), sizeof(*record)) : NULL;

	if (!record)
		return;
	read_frame(hit, stack, record);
	record_close(hit, record, sizeof(*record));
}

static __always_inline void on_hit(struct pt_regs *regs, __u64 cookie)
{
	__u32 tap = COOKIE_TAP(cookie);
	const struct armci_layout *layout = bpf_map_lookup_elem(&layouts, &tap);
	struct hit hit;

	if (!layout || !hit_open(&hit, cookie))
		return;
	if (is_entry(cookie))
		on_entry(&hit, regs,
			 layout->signatures[FRAME_FUNCTION(cookie) % ARMCI_MOST_FUNCTIONS]);
	else
		on_exit(&hit, exit_stack(regs, cookie));
}
