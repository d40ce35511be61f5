/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What the probes at a function's entry and exits have in common, whatever the library. */
#ifndef FRAME_RECORDS_H
#define FRAME_RECORDS_H

#include "tap.h"

/* The first kinds of such a library's records, and the low bits of its sites. */
enum frame_event {
	FRAME_ENTRY,
	FRAME_RETURN,
	FRAME_LEAVE, /* a jump to code that has no probes, and that returns in the function's stead
		      */
	FRAME_ENTRY_AND_LEAVE, /* a site only; its record is an entry */
	FRAME_EVENTS
};

#define FRAME_SITE(function, event) ((function)*FRAME_EVENTS + (event))
#define FRAME_EVENT(cookie) (COOKIE_SITE(cookie) % FRAME_EVENTS)

/* Functions can share an exit, which then has the number of the first that was added. */
#define FRAME_FUNCTION(cookie) (COOKIE_SITE(cookie) / FRAME_EVENTS)

struct frame_record {
	struct record_header header;
	__u64 stack; /* where the return address lies, which names the call while it lasts */
	__u64 return_address;
};

#endif
