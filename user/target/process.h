/* What /proc tells of a process. All of it is under the target's control. */
#ifndef TARGET_PROCESS_H
#define TARGET_PROCESS_H

#include <sys/types.h>

#include "util/vector.h"

typedef VECTOR(pid_t) pid_list;

/* A file whose code the process has mapped. */
struct mapping {
	uint64_t start, end;
	uint64_t device, inode;
	char *path;
};

typedef VECTOR(struct mapping) mapping_list;

/* Appends `root` and its descendants, parents first. */
void process_list_tree(pid_t root, pid_list *pids);

/* Lists each file once. Returns false with errno set if the list cannot be read. */
bool process_list_code(pid_t pid, mapping_list *mappings);
void mapping_list_free(mapping_list *mappings);

/* Opens the very file that is mapped, even if it is in a container or was deleted. */
int process_open_mapping(pid_t pid, const struct mapping *mapping);

/* Returns the command line, cleaned and cut to a length fit to show, for the caller to free. */
char *process_command(pid_t pid);

/* The rank that the launcher gave the process, or UNKNOWN. */
int process_world_rank(pid_t pid);

#endif
