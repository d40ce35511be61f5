/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What the probes of any library's start-up need to know, and what they write to the ring. */
#ifndef PHASE_RECORDS_H
#define PHASE_RECORDS_H

#include "tap.h"

/* A site's kind is its place in the build's list, and where it finds a communicator. */
#define PHASE_SITES 256
#define PHASE_SITE(cookie) (COOKIE_SITE(cookie) % PHASE_SITES)
#define PHASE_COMM_IS_ARGUMENT (PHASE_SITES << 0)
#define PHASE_COMM_IS_WORLD (PHASE_SITES << 1)

/* A communicator's members, by their offsets. None of them comes first, so 0 is unknown. */
struct phase_layout {
	__u32 rank, id;
	__u32 group, size; /* the size is in the group if there is one */

	/* The world lies at this distance from `code_base`, or a pointer to it does. */
	__s64 world, world_then;
	__u64 world_is_loaded;
};

struct phase_record {
	struct record_header header;
	__u64 stack;
	__u64 first; /* arguments */
	__s32 second, third;
	__s32 result;
	__u32 is_held; /* by ptrace */

	__u64 comm;	    /* or 0 */
	__s32 rank, nranks; /* no ranks if they were not read */
};

#endif
