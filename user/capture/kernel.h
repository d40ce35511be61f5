/* What this kernel and these privileges allow. Vendors backport, so features are tried. */
#ifndef CAPTURE_KERNEL_H
#define CAPTURE_KERNEL_H

#include "util/base.h"

struct kernel {
	bool btf;
	bool uprobe_events; /* what classic uprobes need */
	bool in_pid_namespace;
	int load_failure; /* the errno of loading a BPF program, or 0 */

	/* Known only if a program could be loaded: */
	bool rings, cookies;
	bool multi, multi_sees_threads;
};

struct kernel kernel_survey(void);

static inline bool kernel_uses_multi(const struct kernel *kernel)
{
	return kernel->multi && kernel->multi_sees_threads;
}

/* Fails, with the remedy, unless probes can be placed. */
bool kernel_check(const struct kernel *kernel, struct error *error);

/* A uprobe's program that does nothing. Returns its descriptor, or sets errno. */
int kernel_load_empty_program(bool multi);

/* Takes a CAP_ constant. */
bool kernel_grants(int capability);

#endif
