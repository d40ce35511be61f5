#include "target/memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { PAGES_AT_ONCE = 4096, LONGEST_RUN = 64 };

#define PAGE_PRESENT (UINT64_C(1) << 63)

/* Unlike /proc/PID/mem, this refuses a device's mappings, where a read could have an effect. */
static size_t read_process(const struct memory *memory, uint64_t address, void *to, size_t bytes)
{
	struct iovec local = { to, bytes }, remote = { (void *)address, bytes };
	ssize_t got = process_vm_readv(memory->pid, &local, 1, &remote, 1, 0);

	return MAX(got, 0);
}

struct memory memory_of(pid_t pid)
{
	return (struct memory){ pid, read_process };
}

bool memory_read(const struct memory *memory, uint64_t address, void *to, size_t bytes)
{
	size_t got = address ? memory->read(memory, address, to, bytes) : 0;

	memset((char *)to + got, 0, bytes - got);
	return got == bytes;
}

uint64_t memory_word(const struct memory *memory, uint64_t address)
{
	uint64_t word;

	return memory_read(memory, address, &word, sizeof(word)) ? word : 0;
}

uint32_t memory_half_word(const struct memory *memory, uint64_t address)
{
	uint32_t half;

	return memory_read(memory, address, &half, sizeof(half)) ? half : 0;
}

char *memory_string(const struct memory *memory, uint64_t address, char *to, size_t size)
{
	memory_read(memory, address, to, size - 1);
	to[size - 1] = '\0';
	return to;
}

void memory_list_regions(const struct process *process, region_list *regions)
{
	FILE *maps = process_open_file(process, "maps");
	size_t capacity = 0;
	char *line = NULL;

	while (maps && getline(&line, &capacity, maps) > 0) {
		struct region region;
		char permissions[5];
		uint64_t inode;

		if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %*x %*x:%*x %" SCNu64, &region.start,
			   &region.end, permissions, &inode) != 4)
			continue;
		region.is_heap = !inode && strcmp(permissions, "rw-p") == 0;
		vector_push(regions, region);
	}
	free(line);
	if (maps)
		fclose(maps);
}

static int compare_region(const void *key, const void *item)
{
	const struct region *region = item;
	uint64_t address = *(const uint64_t *)key;

	return (address >= region->end) - (address < region->start);
}

const struct region *memory_region_at(const region_list *regions, uint64_t address)
{
	if (!regions->count)
		return NULL;
	return bsearch(&address, regions->items, regions->count, sizeof(*regions->items),
		       compare_region);
}

struct scanner {
	const struct memory *memory;
	struct memory_scan scan;
	size_t page_bytes;
	int pagemap;
	uint64_t entries[PAGES_AT_ONCE];
	uint8_t data[];
};

/* Moves the cursor past a run of pages at a time. Returns false if the time has run out. */
static bool scan_pages(struct scanner *scanner, size_t count)
{
	const struct memory_scan *scan = &scanner->scan;

	for (size_t page = 0, run; page < count; page += run) {
		uint64_t present = scanner->entries[page] & PAGE_PRESENT;

		for (run = 1; page + run < count && (!present || run < LONGEST_RUN) &&
			      (scanner->entries[page + run] & PAGE_PRESENT) == present;)
			run++;

		size_t bytes = run * scanner->page_bytes;

		if (present) {
			memory_read(scanner->memory, *scan->cursor, scanner->data,
				    bytes + scan->lookahead);
			scan->visit(scan->context, *scan->cursor, scanner->data, bytes);
		}
		*scan->cursor += bytes;
		if (clock_ns(CLOCK_MONOTONIC) > scan->deadline_ns)
			return false;
	}
	return true;
}

static bool scan_region(struct scanner *scanner, const struct region *region)
{
	uint64_t *cursor = scanner->scan.cursor;

	for (*cursor = MAX(*cursor, region->start); *cursor < region->end;) {
		size_t count = MIN((region->end - *cursor) / scanner->page_bytes, PAGES_AT_ONCE);
		ssize_t bytes = count * sizeof(*scanner->entries);

		/* A kernel can be built without that file. */
		if (pread(scanner->pagemap, scanner->entries, bytes,
			  *cursor / scanner->page_bytes * sizeof(*scanner->entries)) != bytes)
			memset(scanner->entries, 0xff, bytes);
		if (!scan_pages(scanner, count))
			return false;
	}
	return true;
}

bool memory_scan_heap(const struct process *process, const struct memory *memory,
		      struct memory_scan scan)
{
	size_t page_bytes = sysconf(_SC_PAGESIZE);
	struct scanner *scanner =
		must(malloc(sizeof(*scanner) + LONGEST_RUN * page_bytes + scan.lookahead));
	region_list regions = { 0 };
	bool finished = true;

	scanner->memory = memory;
	scanner->scan = scan;
	scanner->page_bytes = page_bytes;
	scanner->pagemap = openat(process->directory, "pagemap", O_RDONLY | O_CLOEXEC);
	memory_list_regions(process, &regions);
	vector_for_each(&regions, region)
		if (finished && region->is_heap)
			finished = scan_region(scanner, region);
	if (scanner->pagemap >= 0)
		close(scanner->pagemap);
	free(regions.items);
	free(scanner);
	return finished;
}
