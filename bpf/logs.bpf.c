// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/*
 * Copies what a printf-like logger was given. The format is read here only to learn which values
 * it consumes, so that no pointer is followed that the logger itself would not follow.
 */
#include "log_records.h"
#include "meter.bpf.h"
#include "tap.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_TAPS);
	__type(key, __u32);
	__type(value, struct log_layout);
} layouts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, LOG_COPIES);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, LOG_COPY_BYTES);
} copies SEC(".maps");

/* What is left of a va_list. */
struct cursor {
	__u64 integers, integers_end, doubles, doubles_end, others;
};

struct draft {
	struct cursor cursor;
	__u64 constants; /* their address in the target */
	__u32 constant_bytes, copy;
	__u32 in_conversion, is_wide;
	struct log_record record;
};

/* A record's size is known only once it is whole, so each thread in the probe has a draft. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 512);
	__type(key, __u64);
	__type(value, struct draft);
} drafts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct draft);
} empty_draft SEC(".maps");

struct call {
	__u64 subsystems, source, format;
	__u32 level, line;
	struct cursor cursor;
};

static __always_inline int add_value(struct log_record *record, enum log_kind kind, __u64 value)
{
	__u64 index = record->count;

	if (index >= LOG_MOST_VALUES)
		return false;
	record->kinds[index] = kind;
	record->values[index] = value;
	record->count++;
	return true;
}

/* A job that does not log never reads its formats, and a probe cannot wait for their pages. */
static __always_inline long read_constant(const struct draft *draft, char *to, __u64 address)
{
	__u32 index = draft->copy - 1;
	const char *copy = bpf_map_lookup_elem(&copies, &index);
	__u64 offset = address - draft->constants;

	if (!copy || offset >= draft->constant_bytes || offset >= LOG_COPY_BYTES)
		return -1;
	return bpf_probe_read_kernel_str(to, LOG_STRING_BYTES, copy + offset);
}

__noinline int add_string(struct draft *draft, __u64 address)
{
	if (!draft)
		return false;

	struct log_record *record = &draft->record;
	__u64 at = record->pool_bytes;

	if (!address)
		return add_value(record, LOG_NULL, 0);
	if (at > LOG_POOL_BYTES - LOG_STRING_BYTES)
		return add_value(record, LOG_UNREAD, 0);

	char *to = record->pool + at;
	long bytes = bpf_probe_read_user_str(to, LOG_STRING_BYTES, (const void *)address);

	if (bytes <= 0)
		bytes = read_constant(draft, to, address);
	if (bytes <= 0)
		return add_value(record, LOG_UNREAD, 0);
	record->pool_bytes += bytes;
	return add_value(record, bytes == LOG_STRING_BYTES ? LOG_CUT_STRING : LOG_STRING, at);
}

__noinline int take_value(struct draft *draft, int kind)
{
	if (!draft)
		return false;

	struct cursor *cursor = &draft->cursor;
	__u64 address, value;

	if (kind == LOG_DOUBLE && cursor->doubles < cursor->doubles_end) {
		address = cursor->doubles;
		cursor->doubles += SAVED_DOUBLE_BYTES;
	} else if (kind != LOG_DOUBLE && cursor->integers < cursor->integers_end) {
		address = cursor->integers;
		cursor->integers += sizeof(value);
	} else {
		address = cursor->others;
		cursor->others += sizeof(value);
	}
	if (bpf_probe_read_user(&value, sizeof(value), (const void *)address))
		return add_value(&draft->record, LOG_UNREAD, 0);
	if (kind == LOG_STRING)
		return add_string(draft, value);
	return add_value(&draft->record, kind, value);
}

/* Returns false at the end of the format, or where the next value's place is not known. */
__noinline int scan_character(struct draft *draft, __u64 index)
{
	if (!draft || index >= LOG_STRING_BYTES)
		return false;

	char character = draft->record.pool[index];

	if (!draft->in_conversion) {
		draft->in_conversion = character == '%';
		draft->is_wide = false;
		return character != '\0';
	}
	switch (character) {
	case '0' ... '9':
	case '-':
	case '+':
	case ' ':
	case '#':
	case '.':
	case 'h':
		return true;
	case 'l':
	case 'j':
	case 'z':
	case 't':
		draft->is_wide = true;
		return true;
	case '*':
		return take_value(draft, LOG_INTEGER);
	}
	draft->in_conversion = false;
	switch (character) {
	case '%':
	case 'm':
		return true;
	case 's':
		return take_value(draft, draft->is_wide ? LOG_INTEGER : LOG_STRING);
	case 'c':
	case 'd':
	case 'i':
	case 'n':
	case 'o':
	case 'p':
	case 'u':
	case 'x':
	case 'X':
		return take_value(draft, LOG_INTEGER);
	case 'a':
	case 'A':
	case 'e' ... 'g':
	case 'E' ... 'G':
		return take_value(draft, LOG_DOUBLE);
	}
	return false;
}

/* `room` is a constant, as a reservation needs. */
static __always_inline void send(struct hit *hit, const struct log_record *draft, __u64 room)
{
	__u64 bytes = __builtin_offsetof(struct log_record, pool) + room;
	struct record_header *header = record_open(hit, 0, bytes);

	if (!header)
		return;
	hit->failed |=
		bpf_probe_read_kernel(header + 1, bytes - sizeof(*header), &draft->header + 1);
	record_close(hit, header, bytes);
}

__noinline int on_line(__u32 cookie, __u64 probe, const struct log_layout *at,
		       const struct call *call)
{
	__u64 thread = bpf_get_current_pid_tgid();
	__u32 zero = 0;
	struct draft *draft = bpf_map_lookup_elem(&empty_draft, &zero);
	struct hit hit;

	if (!at || !call || !draft || !hit_open(&hit, cookie))
		return 0;
	bpf_map_update_elem(&drafts, &thread, draft, BPF_ANY);
	draft = bpf_map_lookup_elem(&drafts, &thread);
	if (!draft) {
		hit_lose(&hit, LOSS_RING_FULL);
		return 0;
	}

	struct log_record *record = &draft->record;

	draft->cursor = call->cursor;
	draft->constants = probe + at->constants_at;
	draft->constant_bytes = at->constant_bytes;
	draft->copy = at->copy;
	record->subsystems = call->subsystems;
	record->level = call->level;
	record->line = call->line;
	add_string(draft, call->format);
	add_string(draft, call->source);
	if (record->kinds[LOG_FORMAT] == LOG_STRING || record->kinds[LOG_FORMAT] == LOG_CUT_STRING)
		for (__u64 i = 0; i < LOG_STRING_BYTES && scan_character(draft, i); i++)
			;
	if (record->pool_bytes <= 256)
		send(&hit, record, 256);
	else if (record->pool_bytes <= 1024)
		send(&hit, record, 1024);
	else
		send(&hit, record, LOG_POOL_BYTES);
	bpf_map_delete_elem(&drafts, &thread);
	return 0;
}

/* 0 if it cannot be read. */
static __always_inline __u64 word_at(__u64 address)
{
	__u64 word;

	bpf_probe_read_user(&word, sizeof(word), (const void *)address);
	return word;
}

/* Follows glibc's vector of TLS blocks. A thread that has no block yet has never set it. */
__noinline int quiet_subsystems(__u64 probe, const struct log_layout *at)
{
	enum { ENTRY_BYTES = 16, UNALLOCATED = -1 };

	if (!at || !at->has_quiet)
		return 0;

	__u64 module = at->module_at ? word_at(probe + at->module_at) : 1;
	__u64 vector = word_at(current_pthread() + TLS_VECTOR_AT);

	if (!module || module > word_at(vector - ENTRY_BYTES))
		return 0;

	__u64 block = word_at(vector + module * ENTRY_BYTES);
	int subsystems = 0;

	if (block && block != (__u64)UNALLOCATED)
		bpf_probe_read_user(&subsystems, sizeof(subsystems),
				    (const void *)(block + at->quiet_offset));
	return subsystems;
}

static __always_inline __u64 argument(const struct pt_regs *regs, const struct log_place *place)
{
	if (place->on_stack)
		return word_at(STACK_POINTER(regs) + place->at);
	return saved_register(regs, place->at % 16);
}

static __always_inline void read_variadic(const struct pt_regs *regs, const struct log_layout *at,
					  struct call *call)
{
	__u64 stack = STACK_POINTER(regs);

	call->level = argument(regs, &at->arguments[0]);
	call->subsystems = argument(regs, &at->arguments[1]);
	call->source = argument(regs, &at->arguments[2]);
	call->line = argument(regs, &at->arguments[3]);
	call->format = argument(regs, &at->arguments[4]);
	call->cursor.integers = stack + at->arguments[5].at;
	call->cursor.integers_end = call->cursor.integers + sizeof(__u64);
	call->cursor.doubles = stack + at->doubles_at;
	call->cursor.doubles_end = call->cursor.doubles + SAVED_DOUBLES_BYTES;
	call->cursor.others = stack + at->others_at;
}

static __always_inline void read_with_list(const struct pt_regs *regs, struct call *call)
{
	__u64 file = ARG3(regs), function = ARG4(regs);
	struct value_list list;

	/* Otherwise the compiler chooses between two pointers into the context. */
	asm volatile("" : "+r"(file), "+r"(function));
	bpf_probe_read_user(&list, sizeof(list), (const void *)word_at(STACK_ARGUMENT(regs, 7)));
	call->level = ARG1(regs);
	call->subsystems = ARG2(regs);
	call->source = file ?: function;
	call->line = ARG5(regs);
	call->format = ARG6(regs);
	call->cursor.integers = list.saved + list.integer_offset;
	call->cursor.integers_end = list.saved + SAVED_INTEGERS_BYTES;
	call->cursor.doubles = list.saved + list.double_offset;
	call->cursor.doubles_end = call->cursor.integers_end + SAVED_DOUBLES_BYTES;
	call->cursor.others = list.others;
}

static __always_inline void on_hit(struct pt_regs *regs, __u64 cookie)
{
	__u32 tap = COOKIE_TAP(cookie);
	const struct log_layout *at = bpf_map_lookup_elem(&layouts, &tap);
	__u64 address = PROBED_ADDRESS(regs);
	struct call call = { 0 };

	if (!at)
		return;
	if (at->signature == LOG_VARIADIC)
		read_variadic(regs, at, &call);
	else if (at->signature == LOG_WITH_LIST)
		read_with_list(regs, &call);

	int quiet = call.level == LOG_WARN ? quiet_subsystems(address, at) : 0;

	if (quiet) {
		call.level = LOG_INFO;
		call.subsystems = quiet;
	}
	if (call.level < LOG_LEVELS && at->levels >> call.level & 1 &&
	    at->subsystems & call.subsystems)
		on_line(cookie, address, at, &call);
}
