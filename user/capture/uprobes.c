#include "capture/uprobes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The part of union bpf_attr that BPF_LINK_CREATE reads for this attach type. */
struct link_request {
	uint32_t program, target, attach_type, link_flags;
	uint64_t path, offsets, ref_ctr_offsets, cookies;
	uint32_t count, flags, pid, padding;
};

static int create_link(int program, const char *path, const uint64_t *offsets,
		       const uint64_t *cookies, size_t count, pid_t pid)
{
	struct link_request request = {
		.program = program,
		.attach_type = UPROBES_ATTACH_TYPE,
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)offsets,
		.cookies = (uintptr_t)cookies,
		.count = count,
		.pid = pid,
	};

	return syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));
}

/* A directory can take no probe, so only the manner of the refusal tells anything. */
static int refusal_for(int program, pid_t pid)
{
	return create_link(program, "/", &(uint64_t){ 0 }, NULL, 1, pid) < 0 ? errno : 0;
}

bool uprobes_check_kernel(struct error *error)
{
	static const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
						   { .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = (int)UPROBES_ATTACH_TYPE);
	int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual BSD/GPL", nothing,
				    ARRAY_SIZE(nothing), &options);

	if (program < 0 && (errno == EPERM || errno == EACCES))
		return fail(error,
			    geteuid() ? "no permission to load BPF programs; run commbpf "
					"with sudo"
				      : "no permission to load BPF programs, even as root; "
					"run commbpf on the host or in a privileged container");
	if (program < 0)
		return fail(error, "cannot load BPF programs: %s; use a kernel with BPF uprobes",
			    strerror(errno));

	bool exists = refusal_for(program, 0) == EBADF;
	/* Kernel commit 46ba0e49b642 made the pid filter see every thread, and refuse pid -1. */
	bool sees_threads = refusal_for(program, -1) == EINVAL;

	close(program);
	if (!exists || !sees_threads)
		return fail(error, "this kernel %s; use Linux 6.10 or later, or 6.6 from 6.6.35",
			    exists ? "would probe only a process's main thread"
				   : "has no uprobe_multi");
	return true;
}

int uprobes_attach(int program, int file, const struct build *build, pid_t pid, uint32_t tap)
{
	size_t count = build->site_count;
	uint64_t *offsets = must(calloc(2 * count, sizeof(*offsets))), *cookies = offsets + count;
	char path[32];

	for (size_t i = 0; i < count; i++) {
		offsets[i] = build->sites[i].file_offset;
		cookies[i] = (uint64_t)tap << COOKIE_SITE_BITS | build->sites[i].kind;
	}
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);

	int link = create_link(program, path, offsets, cookies, count, pid);

	free(offsets);
	return link;
}
