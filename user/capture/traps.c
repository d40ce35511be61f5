#include "capture/traps.h"

#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include "target/machine.h"

enum { BATCHES = 15, HITS_IN_A_BATCH = 16 };

static void (*const specimens[])(void) = { machine_emulated_specimen, machine_stepped_specimen };

/* Turns an address into an offset in the file. The program comes first, so this stops there. */
static int find_in_program(struct dl_phdr_info *program, size_t bytes, void *context)
{
	uint64_t *place = context, address = *place - program->dlpi_addr;

	(void)bytes;
	for (const Elf64_Phdr *segment = program->dlpi_phdr;
	     segment < program->dlpi_phdr + program->dlpi_phnum; segment++)
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			*place = address - segment->p_vaddr + segment->p_offset;
	return true;
}

static int compare_times(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

/* The median leaves out the first hits, which map a page, and any that are preempted. */
static uint32_t time_a_hit(void (*specimen)(void))
{
	int64_t batches_ns[BATCHES];

	for (size_t batch = 0; batch < BATCHES; batch++) {
		int64_t began_ns = clock_ns(CLOCK_MONOTONIC);

		for (size_t i = 0; i < HITS_IN_A_BATCH; i++)
			specimen();
		batches_ns[batch] = clock_ns(CLOCK_MONOTONIC) - began_ns;
	}
	qsort(batches_ns, BATCHES, sizeof(*batches_ns), compare_times);
	return batches_ns[BATCHES / 2] / HITS_IN_A_BATCH;
}

void traps_measure(struct traps *traps, const struct kernel *kernel)
{
	struct build *build = NEW(struct build);
	struct uprobe_request request = {
		.program = kernel_load_empty_program(kernel_uses_multi(kernel)),
		.multi = kernel_uses_multi(kernel),
		.file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC),
		.build = build,
		.pid = getpid(),
	};

	for (; build->site_count < ARRAY_SIZE(specimens); build->site_count++) {
		uint64_t *offset = &build->sites[build->site_count].file_offset;

		*offset = (uintptr_t)specimens[build->site_count];
		dl_iterate_phdr(find_in_program, offset);
	}
	traps->are_known = uprobes_attach(&request, &traps->links);
	for (size_t i = 0; traps->are_known && i < ARRAY_SIZE(specimens); i++)
		traps->ns[i] = time_a_hit(specimens[i]);
	close(request.program);
	close(request.file);
	free(build);
}

void traps_free(struct traps *traps)
{
	uprobes_detach(&traps->links, DETAIL_COLL);
	uprobes_wait_until_detached(&traps->links, INT64_MAX);
	free(traps->links.open.items);
}
