/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Reads Gloo's and PyTorch's objects. Each is known by the class name that C++ gives it. */
#ifndef GLOO_OBJECTS_BPF_H
#define GLOO_OBJECTS_BPF_H

#include "gloo_records.h"

/* commbpf itself compiles this too, to read a process that has no probes. */
#ifdef __bpf__
#include "tap.bpf.h"
#endif

#define GLOO_STORE_CLASS "N4c10d16ProcessGroupGloo9GlooStoreE"
#define OPTIONS_CLASS "N4c10d16ProcessGroupGloo7OptionsE"
#define PREFIX_STORE_CLASS "N4c10d11PrefixStoreE"

enum { WORD = sizeof(__u64), MOST_GROUP_WORDS = 48, MOST_STORE_WORDS = 8 };

/* An unknown build must not pay for a search at every hit. */
enum { MOST_SEARCHES = 16 };

/* An UnboundBuffer starts with its vtable, its data and its size. */
enum { BUFFER_SIZE_AT = 2 * WORD };

/* A std::string has its length after its pointer or, in the old ABI, before its text. */
enum { STRING_BYTES = 4 * WORD, OLD_LENGTH_BEFORE = 3 * WORD, LONGEST_STRING = 1 << 16 };

/* Before a vtable lies its type_info, whose second word is the name. */
static __always_inline void read_class(char name[GLOO_CLASS_BYTES], __u64 object)
{
	__u64 vtable = PEEK(__u64, object), type = PEEK(__u64, vtable - WORD);
	__u64 text = PEEK(__u64, type + WORD);

	if (bpf_probe_read_user_str(name, GLOO_CLASS_BYTES, (const void *)text) < 0)
		*name = '\0';
}

static __always_inline bool has_class(__u64 object, const char *wanted, __u32 bytes)
{
	char name[GLOO_CLASS_BYTES] = "";

	read_class(name, object);
	for (__u32 i = 0; i < bytes; i++)
		if (name[i] != wanted[i])
			return false;
	return true;
}

__noinline int is_gloo_store(__u64 object)
{
	return has_class(object, GLOO_STORE_CLASS, sizeof(GLOO_STORE_CLASS));
}

__noinline int is_options(__u64 object)
{
	return has_class(object, OPTIONS_CLASS, sizeof(OPTIONS_CLASS));
}

__noinline int is_prefix_store(__u64 object)
{
	return has_class(object, PREFIX_STORE_CLASS, sizeof(PREFIX_STORE_CLASS));
}

/* Copies what fits of a std::string. Fails unless the text agrees with its length. */
static __always_inline bool read_string(char to[GLOO_PREFIX_BYTES], __u64 string, bool old_abi)
{
	__u64 text = PEEK(__u64, string);
	__u64 length = PEEK(__u64, old_abi ? text - OLD_LENGTH_BEFORE : string + WORD);
	long copied = bpf_probe_read_user_str(to, GLOO_PREFIX_BYTES, (const void *)text);

	return length && length < LONGEST_STRING &&
	       copied == (length < GLOO_PREFIX_BYTES ? (long)length + 1 : GLOO_PREFIX_BYTES);
}

/*
 * These two return an offset, or 0. Unused bytes of a group can hold a stale pointer to a store,
 * so the group's options must come next, after a smart pointer of one word or two.
 */
__noinline int find_store(__u64 group)
{
	for (int at = WORD; at < MOST_GROUP_WORDS * WORD; at += WORD)
		if (is_gloo_store(PEEK(__u64, group + at)) &&
		    (is_options(PEEK(__u64, group + at + WORD)) ||
		     is_options(PEEK(__u64, group + at + WORD + WORD))))
			return at;
	return 0;
}

__noinline int find_prefix(__u64 store, int old_strings)
{
	char text[GLOO_PREFIX_BYTES];

	for (int at = WORD; at < MOST_STORE_WORDS * WORD; at += WORD)
		if (read_string(text, store + at, old_strings))
			return at;
	return 0;
}

/* Returns the PrefixStore through which the group's members met, or 0. */
static __always_inline __u64 store_of(struct gloo_layout *at, __u64 group)
{
	if (!at->store_at && at->searches < MOST_SEARCHES) {
		at->searches++;
		at->store_at = find_store(group);
	}

	__u64 wrapper = PEEK(__u64, group + at->store_at), store = PEEK(__u64, wrapper + WORD);

	if (!is_gloo_store(wrapper) || !is_prefix_store(store))
		return 0;
	if (!at->prefix_at)
		at->prefix_at = find_prefix(store, at->old_strings);
	return at->prefix_at ? store : 0;
}

static __always_inline void read_group(struct gloo_group *to, struct gloo_layout *at, __u64 group)
{
	__u64 store = store_of(at, group);

	to->prefix_count = 0;
	if (!store)
		return;
	/* Groups and stores have the same base class. A store's one member before the prefix is
	 * a word, and a group has its rank and size there. */
	bpf_probe_read_user(&to->member, sizeof(to->member),
			    (const void *)(group + at->prefix_at - WORD));
#ifdef __bpf__
#pragma unroll
#endif
	for (int i = 0; i < GLOO_PREFIXES; i++) {
		__u64 string = store + at->prefix_at;

		if (!read_string(to->prefixes[i], string, at->old_strings))
			return;
		to->prefix_count = i + 1;
		store = PEEK(__u64, string + (at->old_strings ? WORD : STRING_BYTES));
		if (!is_prefix_store(store))
			return;
	}
}

/* Returns -1 if it cannot be read. */
static __always_inline __s64 buffer_bytes(__u64 buffer)
{
	__s64 bytes;

	return bpf_probe_read_user(&bytes, sizeof(bytes), (const void *)(buffer + BUFFER_SIZE_AT))
		       ? -1
		       : bytes;
}

#endif
