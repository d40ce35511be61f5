// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/*
 * MSCCL++'s probes. Its builds have no DWARF, so objects are followed only through their first
 * members. A read that fails there is no loss: the call is sent without what it would have shown.
 */
#include "frame.bpf.h"
#include "meter.bpf.h"
#include "mscclpp_records.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_TAPS);
	__type(key, __u32);
	__type(value, struct mscclpp_layout);
} layouts SEC(".maps");

enum { POINTER = 8, STRING_BYTES = 32 };

static __always_inline __u64 follow(__u64 address)
{
	return PEEK(__u64, address);
}

static __always_inline void read_bootstrap(__u64 address, struct mscclpp_bootstrap *bootstrap)
{
	bool failed = bpf_probe_read_user(bootstrap->state, sizeof(bootstrap->state),
					  (const void *)follow(address + POINTER));

	bootstrap->vtable = failed ? 0 : follow(address);
}

/* A Communicator begins with its Impl's address, and that with its bootstrap's. */
static __always_inline void read_communicator(__u64 shared_pointer,
					      struct mscclpp_bootstrap *bootstrap)
{
	read_bootstrap(follow(follow(follow(shared_pointer))), bootstrap);
}

/* A std::string begins with its text's address and length, which must agree. */
static __always_inline void read_string(__u64 string, char *text)
{
	long bytes =
		bpf_probe_read_user_str(text, MSCCLPP_NAME_BYTES, (const void *)follow(string));
	__u64 length = follow(string + POINTER);

	if (bytes != (length < MSCCLPP_NAME_BYTES ? (long)length + 1 : MSCCLPP_NAME_BYTES))
		text[0] = '\0';
}

static __always_inline void read_names(__u64 first, struct mscclpp_entry *entry)
{
	read_string(first, entry->name);
	read_string(first + STRING_BYTES, entry->collective);
}

/* Its Impl has two counts before its communicator, and from 0.10 three. */
static __always_inline void read_executor(__u64 executor, struct mscclpp_entry *entry)
{
	__u64 state = follow(executor);

	read_communicator(state + POINTER, &entry->bootstrap);
	if (!entry->bootstrap.vtable)
		read_communicator(state + 2 * POINTER, &entry->bootstrap);
	read_names(follow(entry->arguments[MSCCLPP_PLAN_ARGUMENT - 1]), entry);
}

static __always_inline void on_entry(struct hit *hit, const struct pt_regs *regs,
				     struct mscclpp_signature signature)
{
	struct mscclpp_entry *entry = record_open(hit, FRAME_ENTRY, sizeof(*entry));
	__u64 index = (signature.object - 1u) % MSCCLPP_ARGUMENTS;

	if (!entry)
		return;
	read_frame(hit, RETURN_SLOT(regs), &entry->frame);
	read_arguments(regs, entry->arguments, MSCCLPP_ARGUMENTS);
	entry->name[0] = entry->collective[0] = '\0';

	__u64 object = entry->arguments[index];

	/* The shim's communicator begins with the shared_ptr that an algorithm is passed. */
	if (signature.form == MSCCLPP_BOOTSTRAP)
		read_bootstrap(object, &entry->bootstrap);
	else if (signature.form == MSCCLPP_EXECUTOR)
		read_executor(object, entry);
	else
		read_communicator(object, &entry->bootstrap);
	if (signature.form == MSCCLPP_NATIVE_ALGORITHM)
		read_names(entry->arguments[0] + POINTER, entry);
	record_close(hit, entry, sizeof(*entry));
}

static __always_inline void on_exit(struct hit *hit, __u64 stack, __s32 result)
{
	struct mscclpp_exit *exit =
		stack ? record_open(hit, FRAME_EVENT(hit->cookie), sizeof(*exit)) : NULL;

	if (!exit)
		return;
	read_frame(hit, stack, &exit->frame);
	exit->result = result;
	record_close(hit, exit, sizeof(*exit));
}

/* Its 128 bits are passed in two registers. */
static __always_inline void on_trigger(struct hit *hit, const struct pt_regs *regs)
{
	struct mscclpp_trigger *trigger = record_open(hit, FRAME_ENTRY, sizeof(*trigger));

	if (!trigger)
		return;
	trigger->words[0] = ARG2(regs);
	trigger->words[1] = ARG3(regs);
	record_close(hit, trigger, sizeof(*trigger));
}

static __always_inline void on_hit(struct pt_regs *regs, __u64 cookie)
{
	__u32 tap = COOKIE_TAP(cookie);
	const struct mscclpp_layout *layout = bpf_map_lookup_elem(&layouts, &tap);
	struct hit hit;

	if (!layout || !hit_open(&hit, cookie))
		return;

	struct mscclpp_signature signature =
		layout->signatures[FRAME_FUNCTION(cookie) % MSCCLPP_MOST_FUNCTIONS];

	if (!is_entry(cookie))
		on_exit(&hit, exit_stack(regs, cookie), exit_result(regs, cookie));
	else if (signature.form == MSCCLPP_TRIGGER)
		on_trigger(&hit, regs);
	else
		on_entry(&hit, regs, signature);
}
