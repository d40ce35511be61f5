#include "capture/probes.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "capture/uprobes.h"

#define TAPS_BYTES (MAX_TAPS * sizeof(struct tap_state))

static bool load(struct probes *probes)
{
	struct bpf_program *program = bpf_object__find_program_by_name(probes->object, "probe");

	if ((probes->multi && bpf_program__set_expected_attach_type(program, (int)UPROBES_MULTI)) ||
	    bpf_object__load(probes->object))
		return false;
	probes->program = bpf_program__fd(program);
	probes->layouts = bpf_object__find_map_fd_by_name(probes->object, "layouts");
	probes->rings = bpf_object__find_map_fd_by_name(probes->object, "rings");

	void *taps = mmap(NULL, TAPS_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
			  bpf_object__find_map_fd_by_name(probes->object, "taps"), 0);

	probes->taps = taps == MAP_FAILED ? NULL : taps;
	return probes->taps;
}

bool probes_load(struct probes *probes, const struct library *library, bool multi,
		 struct error *error)
{
	size_t bytes;
	const void *image = library->probes(&bytes);

	*probes = (struct probes){ bpf_object__open_mem(image, bytes, NULL), .multi = multi };
	if (probes->object && load(probes))
		return true;
	fail(error, "the kernel refused the %s probes: %s; -v shows its reasons", library->title,
	     strerror(errno));
	probes_unload(probes);
	return false;
}

void probes_unload(struct probes *probes)
{
	if (probes->taps)
		munmap(probes->taps, TAPS_BYTES);
	bpf_object__close(probes->object);
	*probes = (struct probes){ 0 };
}
