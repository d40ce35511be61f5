/* One library's BPF object, loaded. */
#ifndef CAPTURE_PROBES_H
#define CAPTURE_PROBES_H

#include "libs/library.h"

struct probes {
	struct bpf_object *object; /* NULL until loaded */
	int program, layouts, rings;
	struct tap_state *taps; /* MAX_TAPS of them, shared with the kernel */
};

bool probes_load(struct probes *probes, const struct library *library, struct error *error);
void probes_unload(struct probes *probes);

#endif
