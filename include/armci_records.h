/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What ARMCI's probes are told about each function, and what they send. */
#ifndef ARMCI_RECORDS_H
#define ARMCI_RECORDS_H

#include "frame_records.h"

#define ARMCI_MOST_FUNCTIONS 64
#define ARMCI_MOST_COUNTS 16	    /* Global Arrays allows 9 */
#define ARMCI_MOST_DESCRIPTORS 1024 /* that are added up */
#define ARMCI_SHOWN_DESCRIPTORS 32
#define ARMCI_MOST_BYTES (1LL << 53) /* what a JSON number holds exactly */

/* What a function's `size` argument means. */
enum armci_form {
	ARMCI_UNSIZED,	  /* it has none */
	ARMCI_CONTIGUOUS, /* bytes */
	ARMCI_ATOMIC,	  /* the operation, which implies a type */
	ARMCI_STRIDED,	  /* stride levels; `list` has one count more than that */
	ARMCI_VECTOR,	  /* how many descriptors `list` has */
};

/* Arguments are numbered from 1, leaving out floating-point ones. 0 is none. */
struct armci_signature {
	__u8 form, peer, size, list;
};

struct armci_layout {
	struct armci_signature signatures[ARMCI_MOST_FUNCTIONS];
};

/* A descriptor's number of arrays and the bytes in each. Implementations differ in the order. */
struct armci_factors {
	__s32 first, second;
};

struct armci_descriptor {
	__u64 sources, destinations;
	struct armci_factors factors;
};

struct armci_call {
	struct frame_record frame;
	__u64 caller; /* the return address, as an offset in the file */
	__s32 peer, size;
};

struct armci_strided_call {
	struct armci_call call;
	__u32 listed; /* all of its counts, or 0 */
	__s32 counts[ARMCI_MOST_COUNTS];
};

struct armci_vector_call {
	struct armci_call call;
	__s64 bytes; /* of all its descriptors; negative if unknown */
	__u32 listed;
	struct armci_factors factors[ARMCI_SHOWN_DESCRIPTORS];
};

#endif
