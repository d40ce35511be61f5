/*
 * Which file a process had at an address. A call is decoded some time after it was made, when the
 * process may have unloaded that code or exited, so its mappings are copied and its files held.
 */
#ifndef CAPTURE_CODE_MAP_H
#define CAPTURE_CODE_MAP_H

#include "target/process.h"
#include "util/table.h"

/* Shared by the processes that map it through the same mount. */
struct code_file {
	struct code_file_key {
		uint64_t mount, device, inode;
	} key;
	int fd; /* O_PATH */
	size_t users;
	struct table *all;
	struct table known; /* for the caller, by offset; the values are passed to free() */
};

struct code_region {
	struct code_region_key {
		uint64_t device, inode, base; /* an address, less its offset in the file */
	} key;
	uint64_t start, end;
	int64_t absent_ns, gone_ns; /* it was mapped only between these monotonic times */
	struct mapping piece;	    /* one of its mappings, as last seen */
	struct code_file *file;	    /* or NULL */
	bool is_watched;	    /* for the caller to set */
	bool reported_gone;
};

struct code_map {
	struct table *files; /* of all processes, by code_file_key */
	VECTOR(struct code_region *) regions;
	int64_t updated_ns;
	int root; /* the process's root directory, or -1 */

	/* Told of addresses that no longer mean what they did. */
	void (*on_unmapped)(void *context, uint64_t start, uint64_t end);
	void *context;
};

/* Does nothing if the process has gone. */
void code_map_update(struct code_map *map, const struct process *process);

/* Whether another file has taken a watched one's place, which may change no size. It is cheap. */
bool code_map_is_stale(const struct code_map *map, const struct process *process);

/* Lets go of the code that was unloaded before this time. */
void code_map_prune(struct code_map *map, int64_t before_ns);

/* NULL if no file was seen there, or if more than one may have been there at that time. */
struct code_region *code_map_find(const struct code_map *map, uint64_t address, int64_t time_ns);

void code_map_free(struct code_map *map);

/* These take NULL too. */
struct code_file *code_file_hold(struct code_file *file);
void code_file_release(struct code_file *file);

#endif
