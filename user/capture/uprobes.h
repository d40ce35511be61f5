/* uprobe_multi links, which the libbpf of Debian 12 predates. */
#ifndef CAPTURE_UPROBES_H
#define CAPTURE_UPROBES_H

#include <sys/types.h>

#include "libs/library.h"

/* BPF_TRACE_UPROBE_MULTI, which a program must be loaded with. */
enum { UPROBES_ATTACH_TYPE = 48 };

/* Fails if the kernel or the caller's privileges do not allow the links. */
bool uprobes_check_kernel(struct error *error);

/*
 * Places all of a build's probes in one process. Returns the link, or -1 with errno set. The
 * probes go when it is closed, which the kernel does however commbpf ends.
 */
int uprobes_attach(int program, int file, const struct build *build, pid_t pid, uint32_t tap);

#endif
