/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* How a probe gets from a library's function to the code that called it. */
#ifndef UNWINDING_H
#define UNWINDING_H

#include <linux/types.h>

/* For a function that is in the midst of one of its calls. */
struct unwind_rule {
	__u32 returns_to;	 /* the offset in the file of that call's return address */
	__u16 frame_bytes;	 /* from the base to just past the function's own return address */
	__u8 from_frame_pointer; /* which is then the base; otherwise the stack pointer is */
	__u8 saved_at; /* how far below that end the caller's frame pointer lies; 0 if not saved */
};

#endif
