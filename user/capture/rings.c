#include "capture/rings.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <unistd.h>

/* libbpf reads until the ring is empty, so a fast producer would starve everything else. */
static int on_record(void *context, void *record, size_t bytes)
{
	struct rings *rings = context;

	rings->handle(rings->context, record, bytes);
	rings->bytes_read += bytes;
	return rings->bytes_read < RING_BYTES ? 0 : -EAGAIN;
}

int rings_add(struct rings *rings)
{
	int fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "commbpf_ring", 0, 0, RING_BYTES, NULL);

	if (fd < 0)
		return -1;

	struct ring_buffer *reader = ring_buffer__new(fd, on_record, rings, NULL);

	if (!reader) {
		close(fd);
		return -1;
	}
	rings->readers[rings->count] = reader;
	return rings->fds[rings->count++] = fd;
}

bool rings_drain(struct rings *rings)
{
	bool empty = true;

	for (size_t i = 0; i < rings->count; i++) {
		rings->bytes_read = 0;
		empty &= ring_buffer__consume(rings->readers[i]) >= 0;
	}
	return empty;
}

void rings_free(struct rings *rings)
{
	for (size_t i = 0; i < rings->count; i++) {
		ring_buffer__free(rings->readers[i]);
		close(rings->fds[i]);
	}
}
