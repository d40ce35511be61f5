/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What lies between a probe and the return that it stands for. */
#ifndef EPILOGUE_H
#define EPILOGUE_H

#include <linux/types.h>

enum result_place {
	RESULT_AS_RETURNED,
	RESULT_IN_REGISTER, /* `result` numbers it as pt_regs does */
	RESULT_ON_STACK,    /* `result` is its offset from the stack pointer */
	RESULT_CONSTANT,
};

/* A zeroed one is the return itself. It fits in a cookie. */
union epilogue {
	struct {
		__u32 condition : 5; /* of going on to return: the machine's code plus 1, or 0 */
		__u32 from_frame_pointer : 1;
		__u32 frame_words : 14; /* from that or the stack pointer to the return address */
		__u32 result_place : 2;
		__u32 result : 9; /* only the low 32 bits of a result are followed */
	};
	__u32 bits;
};

#endif
