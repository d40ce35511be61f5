/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Apart from tap.bpf.h, because commbpf itself compiles the readers of objects too. */
#ifndef PEEK_BPF_H
#define PEEK_BPF_H

#include <linux/types.h>

/* For what a record can do without. Is 0 if the read fails. */
#define PEEK(type, address) \
	({ \
		type value_; \
		bpf_probe_read_user(&value_, sizeof(value_), (const void *)(address)); \
		value_; \
	})

/*
 * A read costs about the same whatever its length, so members that lie together are read at once.
 * One that a build has elsewhere, or that the glance failed to get, is read alone.
 */
#define GLANCE_OF(count) \
	{ \
		__u64 address; \
		__u8 bytes[count]; \
	}
struct glance GLANCE_OF(104);
struct short_glance GLANCE_OF(72);

/* A failure leaves its address far from any member. */
#define GLANCE(glance, at) \
	((glance).address = (at), \
	 (glance).address ^= (__u64) !!bpf_probe_read_user((glance).bytes, sizeof((glance).bytes), \
							   (const void *)(glance).address) \
			     << 63)

/* Fills `destination`, and is 0 unless that fails. */
#define GLIMPSE(destination, glance, at) \
	({ \
		__u64 offset_ = (at) - (glance).address; \
		long failed_ = 0; \
		__asm__ volatile("" : "+r"(offset_)); \
		if (offset_ <= sizeof((glance).bytes) - sizeof(destination) && \
		    !(offset_ % sizeof(destination))) { \
			__asm__ volatile("" : "+r"(offset_)); \
			offset_ &= -sizeof(destination); \
			(destination) = *(__typeof__(destination) *)((glance).bytes + offset_); \
		} else { \
			failed_ = bpf_probe_read_user(&(destination), sizeof(destination), \
						      (const void *)(at)); \
		} \
		failed_; \
	})

#endif
