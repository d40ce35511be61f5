/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What MSCCL++'s probes are told about each function, and what they send. */
#ifndef MSCCLPP_RECORDS_H
#define MSCCLPP_RECORDS_H

#include "frame_records.h"

#define MSCCLPP_MOST_FUNCTIONS 32
#define MSCCLPP_ARGUMENTS 8
#define MSCCLPP_STATE_BYTES 64
#define MSCCLPP_NAME_BYTES 64

/* What a function is called on. Those up to an executor can lie within one another, in order. */
enum mscclpp_form {
	MSCCLPP_SHIM, /* has one of NCCL's names, and a communicator that is not NCCL's */
	MSCCLPP_NATIVE_ALGORITHM,
	MSCCLPP_DSL_ALGORITHM,
	MSCCLPP_EXECUTOR,
	MSCCLPP_BOOTSTRAP,
	MSCCLPP_TRIGGER,
};

/* Arguments are numbered from 1, `this` among them. 0 is none. */
struct mscclpp_signature {
	__u8 form;
	__u8 object; /* the argument that leads to the bootstrap */
};

struct mscclpp_layout {
	struct mscclpp_signature signatures[MSCCLPP_MOST_FUNCTIONS];
};

enum { MSCCLPP_PLAN_ARGUMENT = 8 };

/*
 * A program can bring a bootstrap of its own, and only the file that defines TcpBootstrap shows
 * where that keeps its rank. So the probe copies, and the decoder judges.
 */
struct mscclpp_bootstrap {
	__u64 vtable; /* 0 if it could not be reached */
	__u8 state[MSCCLPP_STATE_BYTES];
};

struct mscclpp_entry {
	struct frame_record frame;
	__u64 arguments[MSCCLPP_ARGUMENTS];
	struct mscclpp_bootstrap bootstrap;
	/* Of an algorithm or a plan; empty if unknown. */
	char name[MSCCLPP_NAME_BYTES], collective[MSCCLPP_NAME_BYTES];
};

struct mscclpp_exit {
	struct frame_record frame;
	__s32 result;
};

struct mscclpp_trigger {
	struct record_header header;
	__u64 words[2];
};

#endif
