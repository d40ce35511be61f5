#include "capture/kernel.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture/uprobes.h"
#include "util/pretend.h"

#define INITIAL_PID_NAMESPACE 0xeffffffcu

int kernel_load_empty_program(bool multi)
{
	static const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
						   { .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = multi ? UPROBES_MULTI : 0);

	return bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual BSD/GPL", nothing,
			     ARRAY_SIZE(nothing), &options);
}

static void try_programs(struct kernel *kernel)
{
	int program = kernel_load_empty_program(true);

	if (program < 0) {
		kernel->load_failure = errno;
		return;
	}
	kernel->rings = libbpf_probe_bpf_map_type(BPF_MAP_TYPE_RINGBUF, NULL) == 1;
	kernel->cookies = libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, BPF_FUNC_get_attach_cookie,
						  NULL) == 1;
	kernel->multi =
		uprobes_multi_refusal(program, 0) == EBADF && !pretending("no-uprobe-multi");
	/* Kernel commit 46ba0e49b642 made the pid filter see every thread, and refuse pid -1. */
	kernel->multi_sees_threads = kernel->multi &&
				     uprobes_multi_refusal(program, -1) == EINVAL &&
				     !pretending("broken-pid-filter");
	close(program);
}

struct kernel kernel_survey(void)
{
	struct stat namespace;
	struct kernel kernel = {
		.btf = !access("/sys/kernel/btf/vmlinux", F_OK) && !pretending("no-btf"),
		.uprobe_events = !access("/sys/bus/event_source/devices/uprobe/type", F_OK),
		.in_pid_namespace = !stat("/proc/self/ns/pid", &namespace) &&
				    namespace.st_ino != INITIAL_PID_NAMESPACE,
	};

	try_programs(&kernel);
	return kernel;
}

bool kernel_grants(int capability)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	syscall(SYS_capget, &header, sets);
	return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

bool kernel_check(const struct kernel *kernel, struct error *error)
{
	if (kernel->load_failure == EPERM || kernel->load_failure == EACCES)
		return fail(error, "no permission to load BPF programs%s",
			    geteuid() ? "; run commbpf with sudo"
				      : ", even as root; run commbpf on the host, or give its "
					"container CAP_BPF and CAP_PERFMON");
	if (kernel->load_failure)
		return fail(error, "cannot load BPF programs: %s; use a kernel with BPF uprobes",
			    strerror(kernel->load_failure));
	if (!kernel->rings || !kernel->cookies)
		return fail(error, "this kernel's BPF has no %s; use Linux 5.15 or later",
			    kernel->rings ? "attach cookies" : "ring buffers");
	if (!kernel->btf)
		return fail(error,
			    "/sys/kernel/btf/vmlinux is missing; mount /sys, or use a kernel "
			    "built with CONFIG_DEBUG_INFO_BTF");
	if (!kernel_uses_multi(kernel) && !kernel->uprobe_events)
		return fail(error, "this kernel has no uprobes; use one built with "
				   "CONFIG_UPROBE_EVENTS");
	if (!kernel_uses_multi(kernel) && !kernel_grants(CAP_SYS_ADMIN))
		return fail(error,
			    "no permission to place this kernel's classic uprobes, which need "
			    "CAP_SYS_ADMIN; run commbpf with sudo");
	return true;
}
