/* Places a build's probes in one process. The kernel removes them however commbpf ends. */
#ifndef CAPTURE_UPROBES_H
#define CAPTURE_UPROBES_H

#include <stdatomic.h>
#include <sys/types.h>

#include "libs/library.h"

/* BPF_TRACE_UPROBE_MULTI, which the libbpf of Debian 12 predates. */
enum { UPROBES_MULTI = 48 };

struct uprobe_request {
	int program; /* loaded with UPROBES_MULTI if `multi` */
	bool multi;
	int file;
	const struct build *build;
	pid_t pid;
	uint32_t tap;
};

/* No link has probes of two details, so that a detail can be given up alone. */
struct link {
	int fd;
	enum detail detail;
};

struct links {
	VECTOR(struct link) open;
	atomic_int closing;
	_Atomic int64_t cpu_ns; /* that placing and removing them has taken */
};

/* Sets errno if it fails, and leaves the links made so far for uprobes_detach(). */
bool uprobes_attach(const struct uprobe_request *request, struct links *links);

/* Begins to remove the probes of this detail and finer ones. `links` must outlast that. */
void uprobes_detach(struct links *links, enum detail from);

/* Also waits for the hits that were under way. */
/* Returns false if the deadline, on the monotonic clock, comes first. */
bool uprobes_wait_until_detached(struct links *links, int64_t deadline_ns);

/* The errno for a uprobe_multi link that cannot work, which tells how far the kernel got. */
int uprobes_multi_refusal(int program, pid_t pid);

#endif
