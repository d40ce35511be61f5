/* Reads another process's memory, which neither stops nor changes it. */
#ifndef TARGET_MEMORY_H
#define TARGET_MEMORY_H

#include "target/process.h"

struct memory {
	pid_t pid;
	/* Returns how many bytes it could read from the start. A test puts its own here. */
	size_t (*read)(const struct memory *memory, uint64_t address, void *to, size_t bytes);
};

/* Nothing here notices that the pid has passed to another process; check that afterwards. */
struct memory memory_of(pid_t pid);

/* Leaves zeros in what it cannot read, and then returns false. */
bool memory_read(const struct memory *memory, uint64_t address, void *to, size_t bytes);

/* These are 0 if they cannot be read. */
uint64_t memory_word(const struct memory *memory, uint64_t address);
uint32_t memory_half_word(const struct memory *memory, uint64_t address);

/* Copies what fits of a string, as it is. Returns `to`, which is "" if it cannot be read. */
char *memory_string(const struct memory *memory, uint64_t address, char *to, size_t size);

struct region {
	uint64_t start, end;
	bool is_heap; /* writable, private and of no file */
};

/* In order of address. */
typedef VECTOR(struct region) region_list;

void memory_list_regions(const struct process *process, region_list *regions);

/* Or NULL. */
const struct region *memory_region_at(const region_list *regions, uint64_t address);

/* Of `bytes` at `address`, followed by `lookahead` more, which are zeros if they are not there. */
typedef void memory_visitor(void *context, uint64_t address, const uint8_t *data, size_t bytes);

struct memory_scan {
	uint64_t *cursor; /* where to go on from */
	int64_t deadline_ns;
	size_t lookahead;
	memory_visitor *visit;
	void *context;
};

/*
 * Visits the pages of the heap that are resident, so that none is made or swapped in for it.
 * Returns false if the time ran out first.
 */
bool memory_scan_heap(const struct process *process, const struct memory *memory,
		      struct memory_scan scan);

#endif
