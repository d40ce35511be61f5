#include "capture/rings.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

/* libbpf reads until the ring is empty, so a fast producer would starve everything else. */
static int on_record(void *context, void *record, size_t bytes)
{
	struct rings *rings = context;

	rings->handle(rings->context, record, bytes);
	rings->bytes_read += bytes;
	return rings->bytes_read < RING_BYTES ? 0 : -EAGAIN;
}

struct rings rings_new(record_handler *handle, void *context)
{
	return (struct rings){ .wakeups = epoll_create1(EPOLL_CLOEXEC),
			       .handle = handle,
			       .context = context };
}

bool rings_add(struct rings *rings)
{
	/* A ring is readable whenever it is not empty; only an edge is a wakeup. */
	struct epoll_event edge = { .events = EPOLLIN | EPOLLET };
	int fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "commbpf_ring", 0, 0, RING_BYTES, NULL);

	if (fd < 0)
		return false;

	struct ring_buffer *reader = epoll_ctl(rings->wakeups, EPOLL_CTL_ADD, fd, &edge)
					     ? NULL
					     : ring_buffer__new(fd, on_record, rings, NULL);

	if (!reader) {
		close(fd);
		return false;
	}
	rings->readers[rings->count] = reader;
	rings->fds[rings->count++] = fd;
	return true;
}

bool rings_drain(struct rings *rings)
{
	struct epoll_event edges[MAX_RINGS];
	bool empty = true;

	epoll_wait(rings->wakeups, edges, MAX_RINGS, 0);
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
	close(rings->wakeups);
}
