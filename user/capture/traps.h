/* What a trap costs on this machine. It varies tenfold with the CPU, its mitigations and a VM. */
#ifndef CAPTURE_TRAPS_H
#define CAPTURE_TRAPS_H

#include "capture/kernel.h"

struct traps {
	bool are_known;
	uint32_t ns[2]; /* as a tap's `trap_ns` */
};

/* Probes commbpf's own code for a millisecond or two. */
struct traps traps_measure(const struct kernel *kernel);

#endif
