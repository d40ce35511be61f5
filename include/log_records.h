/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What the probe of a printf-like logger shares with its decoder. */
#ifndef LOG_RECORDS_H
#define LOG_RECORDS_H

#include "tap.h"

/* As NCCL and MSCCL++ number them. */
enum log_level {
	LOG_NONE,
	LOG_VERSION,
	LOG_WARN,
	LOG_INFO,
	LOG_ABORT,
	LOG_TRACE,
	LOG_ATTN,
	LOG_LEVELS
};

enum log_signature {
	LOG_VARIADIC, /* (level, subsystems, file or function, line, format, ...) */
	LOG_WITH_LIST /* (level, subsystems, file, function, line, format, va_list) */
};

#define LOG_ARGUMENTS 6
#define LOG_MOST_VALUES 32
#define LOG_STRING_BYTES 1024
#define LOG_POOL_BYTES 3072

/* Copies of files' constants, for pages that the target has never touched. */
#define LOG_COPIES 8
#define LOG_COPY_BYTES (3 << 19)

/* `at` counts bytes from the stack pointer, or registers in the order of pt_regs. */
struct log_place {
	__u32 on_stack, at;
};

/* Addresses in the file count from the probe's. */
struct log_layout {
	__u64 subsystems; /* that were asked for */
	__u32 levels;	  /* a bit for each */
	__u32 signature;

	/* Of LOG_VARIADIC, whose probe comes after the prologue. The last is the first value. */
	struct log_place arguments[LOG_ARGUMENTS];
	__u32 doubles_at, others_at; /* from the stack pointer */

	__s64 constants_at;
	__u32 constant_bytes;
	__u32 copy; /* from 1, or 0 if there is none */

	/* A thread-local int. While it is not 0, warnings are INFO lines of those subsystems. */
	__u32 has_quiet, quiet_offset;
	__s64 module_at; /* of the file's TLS module number; 0 in a program, whose number is 1 */
};

enum log_kind { LOG_UNREAD, LOG_INTEGER, LOG_DOUBLE, LOG_STRING, LOG_CUT_STRING, LOG_NULL };

/* A record's values are these two strings, and then what the format consumes, in order. */
enum { LOG_FORMAT, LOG_SOURCE, LOG_FIRST_VALUE };

/* Only as much of the pool is sent as is needed. */
struct log_record {
	struct record_header header;
	__u64 subsystems;
	__u32 level, line;
	__u32 count, pool_bytes;
	__u8 kinds[LOG_MOST_VALUES];
	__u64 values[LOG_MOST_VALUES]; /* of a string, its position in the pool */
	char pool[LOG_POOL_BYTES];
};

#endif
