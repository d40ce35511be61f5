/* What a trap costs on this machine. It varies tenfold with the CPU, its mitigations and a VM. */
#ifndef CAPTURE_TRAPS_H
#define CAPTURE_TRAPS_H

#include "capture/kernel.h"
#include "capture/uprobes.h"

struct traps {
	bool are_known;
	uint32_t ns[2]; /* as a tap's `trap_ns` */
	struct links
		links; /* stay until the end, as removing a classic probe holds up placing others */
};

/* Probes commbpf's own code for a millisecond or two. `traps` is zeroed. */
void traps_measure(struct traps *traps, const struct kernel *kernel);

void traps_free(struct traps *traps);

#endif
