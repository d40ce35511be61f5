/* What /proc tells of a process. All of it is under the target's control. */
#ifndef TARGET_PROCESS_H
#define TARGET_PROCESS_H

#include <stdio.h>
#include <sys/types.h>

#include "util/vector.h"

typedef VECTOR(pid_t) pid_list;

/* The descriptors stay with this very process, so a pid that is reused is never mistaken for it. */
struct process {
	pid_t pid;
	int directory, stat;
};

struct process_stat {
	pid_t parent, group, session;
	bool exited, stopped, main_thread_ended, in_kernel, is_thread;
	bool trapped;		/* stopped by its tracer */
	bool only_forked;	/* it has not called exec since */
	uint64_t start_ticks;	/* since boot */
	uint64_t virtual_bytes; /* moves with every mapping */
	uint64_t stack_start;	/* moves at an exec; 0 if it cannot be read */
};

/* A file whose code the process has mapped. */
struct mapping {
	uint64_t start, end, file_offset;
	uint64_t device, inode;
	char *path; /* as the kernel gives it, so not fit to show */
};

typedef VECTOR(struct mapping) mapping_list;

/* Those that can fail set errno. */
bool process_open(struct process *process, pid_t pid);
void process_close(const struct process *process);

/* Appends every process in commbpf's PID namespace. */
void process_list_all(pid_list *pids);

/* Cheap enough to poll. A process that has gone counts as exited. */
struct process_stat process_stat(const struct process *process);
bool process_parse_stat(const char *text, struct process_stat *stat);

/* The size of its executable mappings, which changes when it loads a library. */
uint64_t process_code_kib(const struct process *process);

/* Its real user, or -1 if it has gone. */
uid_t process_user(const struct process *process);

bool process_shares_memory(const struct process *process, pid_t other);

/* How many PID namespaces below commbpf's it is. */
unsigned process_pid_depth(const struct process *process);

/* Lists each file once. */
bool process_list_code(const struct process *process, mapping_list *mappings);
void process_parse_maps(FILE *maps, mapping_list *mappings);
void mapping_list_free(mapping_list *mappings);

/* Lists a file as often as it is mapped. */
bool process_list_code_pieces(const struct process *process, mapping_list *mappings);

/* Opens the very file that is mapped, with O_PATH, even if it is in a container or was deleted. */
int process_open_mapping(const struct process *process, const struct mapping *mapping);

/* Returns the command line, cleaned and cut to a length fit to show, for the caller to free. */
char *process_command(const struct process *process);

/* One of the files in its directory. */
FILE *process_open_file(const struct process *process, const char *name);

#endif
