#include "capture/uprobes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/parallel.h"

/* The part of union bpf_attr that BPF_LINK_CREATE reads for UPROBES_MULTI. */
struct multi_request {
	uint32_t program, target, attach_type, link_flags;
	uint64_t path, offsets, ref_ctr_offsets, cookies;
	uint32_t count, flags, pid, padding;
};

static int create_multi_link(int program, const char *path, const uint64_t *offsets,
			     const uint64_t *cookies, size_t count, pid_t pid)
{
	struct multi_request request = {
		.program = program,
		.attach_type = UPROBES_MULTI,
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)offsets,
		.cookies = (uintptr_t)cookies,
		.count = count,
		.pid = pid,
	};

	return syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));
}

/* A directory can take no probe. */
int uprobes_multi_refusal(int program, pid_t pid)
{
	return create_multi_link(program, "/", &(uint64_t){ 0 }, NULL, 1, pid) < 0 ? errno : 0;
}

static int uprobe_event_type(void)
{
	FILE *file = fopen("/sys/bus/event_source/devices/uprobe/type", "re");
	int type = -1;

	if (file && fscanf(file, "%d", &type) != 1)
		errno = EINVAL;
	if (file)
		fclose(file);
	return type;
}

/* An event for one thread runs its program for every thread that shares the address space. */
static int create_classic_link(int program, const char *path, uint64_t offset, uint64_t cookie,
			       pid_t pid)
{
	struct perf_event_attr event = {
		.size = sizeof(event),
		.type = uprobe_event_type(),
		.uprobe_path = (uintptr_t)path,
		.probe_offset = offset,
	};
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
	int fd = syscall(SYS_perf_event_open, &event, pid, -1, -1, PERF_FLAG_FD_CLOEXEC);

	if (fd < 0)
		return -1;

	int link = bpf_link_create(program, fd, BPF_PERF_EVENT, &options);

	/* The link holds the event. */
	close(fd);
	return link;
}

static bool keep(struct links *links, int fd, enum detail detail)
{
	if (fd >= 0)
		vector_push(&links->open, { fd, detail });
	return fd >= 0;
}

static bool attach_detail(const struct uprobe_request *request, enum detail detail,
			  struct links *links)
{
	uint64_t offsets[MOST_SITES], cookies[MOST_SITES];
	size_t count = 0;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", request->file);
	for (size_t i = 0; i < request->build->site_count; i++) {
		const struct probe_site *site = &request->build->sites[i];

		if (site->detail != detail)
			continue;
		offsets[count] = site->file_offset;
		cookies[count++] = COOKIE(request->tap, detail, site->kind) |
				   COOKIE_OF_PLACE(site->is_stepped, site->epilogue.bits);
	}
	if (request->multi && count)
		return keep(links,
			    create_multi_link(request->program, path, offsets, cookies, count,
					      request->pid),
			    detail);
	for (size_t i = 0; i < count; i++)
		if (!keep(links,
			  create_classic_link(request->program, path, offsets[i], cookies[i],
					      request->pid),
			  detail))
			return false;
	return true;
}

bool uprobes_attach(const struct uprobe_request *request, struct links *links)
{
	int64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	for (enum detail detail = 0; detail < DETAILS; detail++)
		if (!attach_detail(request, detail, links))
			return false;
	links->cpu_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
	return true;
}

struct closing {
	int fd;
	struct links *links;
};

static void *close_link(void *argument)
{
	struct closing *closing = argument;
	int64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	close(closing->fd);
	closing->links->cpu_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
	closing->links->closing--;
	free(closing);
	return NULL;
}

/* The kernel waits out grace periods for each link; side by side, they share most of them. */
void uprobes_detach(struct links *links, enum detail from)
{
	while (links->open.count && links->open.items[links->open.count - 1].detail >= from) {
		struct closing *closing = NEW(struct closing);
		pthread_t thread;

		*closing = (struct closing){ links->open.items[--links->open.count].fd, links };
		links->closing++;
		if (parallel_start(&thread, close_link, closing))
			pthread_detach(thread);
		else
			close_link(closing);
	}
}

bool uprobes_wait_until_detached(struct links *links, int64_t deadline_ns)
{
	while (links->closing && clock_ns(CLOCK_MONOTONIC) < deadline_ns)
		usleep(1000);
	return !links->closing;
}
