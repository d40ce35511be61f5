/* One library's BPF object, loaded. */
#ifndef CAPTURE_PROBES_H
#define CAPTURE_PROBES_H

#include "libs/library.h"

struct probes {
	struct bpf_object *object; /* NULL until loaded */
	bool multi;		   /* its program is for uprobe_multi links */
	int program, layouts, rings;
	bool has_ring[ALARM_RING + 1];
	struct tap_state *taps; /* MAX_TAPS of them, shared with the kernel */
};

bool probes_load(struct probes *probes, const struct library *library, bool multi,
		 struct error *error);
void probes_unload(struct probes *probes);

#endif
