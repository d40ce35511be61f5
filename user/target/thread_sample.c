#include "target/thread_sample.h"

#include <linux/perf_event.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { AFTER_NS = 100000, PATIENCE_MS = 100, RING_BYTES = 2 * SAMPLED_STACK_BYTES };

/* The record has the registers' ABI, the registers, the room for the stack, that, and its size. */
static bool parse(const struct perf_event_mmap_page *page, struct thread_sample *sample)
{
	const struct perf_event_header *header = (const void *)((char *)page + page->data_offset);
	const uint64_t *abi = (const uint64_t *)(header + 1);
	const uint64_t *room = abi + 1 + __builtin_popcountll(machine_sampled_registers);

	if (!__atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE) ||
	    header->type != PERF_RECORD_SAMPLE || *abi != PERF_SAMPLE_REGS_ABI_64 ||
	    *room != SAMPLED_STACK_BYTES)
		return false;
	sample->registers = machine_registers_of_sample(abi + 1);
	sample->bytes = MIN(room[1 + SAMPLED_STACK_BYTES / sizeof(*room)], SAMPLED_STACK_BYTES);
	memcpy(sample->stack, room + 1, sample->bytes);
	return true;
}

bool thread_sample_take(pid_t tid, struct thread_sample *sample)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_TASK_CLOCK,
		.sample_period = AFTER_NS,
		.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
		.sample_regs_user = machine_sampled_registers,
		.sample_stack_user = SAMPLED_STACK_BYTES,
		.disabled = true,
		.wakeup_events = 1,
	};
	int event = syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
	size_t bytes = getpagesize() + RING_BYTES;

	if (event < 0)
		return false;

	void *page = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
	/* The kernel itself disables it after one sample. */
	bool taken = page != MAP_FAILED && !ioctl(event, PERF_EVENT_IOC_REFRESH, 1) &&
		     poll(&(struct pollfd){ event, POLLIN, 0 }, 1, PATIENCE_MS) > 0 &&
		     parse(page, sample);

	if (page != MAP_FAILED)
		munmap(page, bytes);
	close(event);
	return taken;
}
