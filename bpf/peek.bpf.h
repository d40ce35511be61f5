/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Apart from tap.bpf.h, because commbpf itself compiles the readers of objects too. */
#ifndef PEEK_BPF_H
#define PEEK_BPF_H

/* For what a record can do without. Is 0 if the read fails. */
#define PEEK(type, address) \
	({ \
		type value_; \
		bpf_probe_read_user(&value_, sizeof(value_), (const void *)(address)); \
		value_; \
	})

#endif
