#include "target/process.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "model/trace.h"
#include "util/text.h"

enum { PROC_PATH_BYTES = 96, COMMAND_BYTES = 1024 };

static FILE *open_proc_file(pid_t pid, const char *name)
{
	char path[PROC_PATH_BYTES];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return fopen(path, "re");
}

/* Each thread has children of its own. */
static void list_children(pid_t parent, pid_list *pids)
{
	char pattern[PROC_PATH_BYTES];
	glob_t found;

	snprintf(pattern, sizeof(pattern), "/proc/%d/task/*/children", parent);
	if (glob(pattern, GLOB_NOSORT, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		FILE *file = fopen(found.gl_pathv[i], "re");
		pid_t child;

		if (!file)
			continue;
		while (fscanf(file, "%d", &child) == 1)
			vector_push(pids, child);
		fclose(file);
	}
	globfree(&found);
}

void process_list_tree(pid_t root, pid_list *pids)
{
	size_t first = pids->count;

	vector_push(pids, root);
	for (size_t i = first; i < pids->count; i++)
		list_children(pids->items[i], pids);
}

static bool is_listed(const mapping_list *mappings, const struct mapping *wanted)
{
	vector_for_each(mappings, mapping)
		if (mapping->device == wanted->device && mapping->inode == wanted->inode)
			return true;
	return false;
}

bool process_list_code(pid_t pid, mapping_list *mappings)
{
	FILE *maps = open_proc_file(pid, "maps");
	char *line = NULL;
	size_t capacity = 0;

	if (!maps)
		return false;
	while (getline(&line, &capacity, maps) > 0) {
		struct mapping mapping;
		char permissions[5];
		unsigned major, minor;
		int path_at = 0;

		if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %*x %x:%x %" SCNu64 " %n",
			   &mapping.start, &mapping.end, permissions, &major, &minor,
			   &mapping.inode, &path_at) != 6)
			continue;
		mapping.device = (uint64_t)major << 32 | minor;
		if (permissions[2] != 'x' || !mapping.inode || is_listed(mappings, &mapping))
			continue;
		mapping.path = must(strndup(line + path_at, strcspn(line + path_at, "\n")));
		text_clean(mapping.path);
		vector_push(mappings, mapping);
	}
	free(line);
	fclose(maps);
	return true;
}

void mapping_list_free(mapping_list *mappings)
{
	vector_for_each(mappings, mapping)
		free(mapping->path);
	free(mappings->items);
}

int process_open_mapping(pid_t pid, const struct mapping *mapping)
{
	char path[PROC_PATH_BYTES];

	snprintf(path, sizeof(path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
		 mapping->end);
	/* O_PATH, because merely opening a device can act on it. */
	return open(path, O_PATH | O_CLOEXEC);
}

char *process_command(pid_t pid)
{
	FILE *file = open_proc_file(pid, "cmdline");
	char *command = must(calloc(1, COMMAND_BYTES));

	if (!file)
		return command;
	size_t length = fread(command, 1, COMMAND_BYTES - 1, file);

	fclose(file);
	while (length && !command[length - 1])
		length--;
	for (size_t i = 0; i < length; i++)
		if (!command[i])
			command[i] = ' ';
	return text_clean(command);
}

static int parse_rank(const char *text)
{
	char *end;
	long rank = strtol(text, &end, 10);

	return end != text && !*end && rank >= 0 && rank <= INT_MAX ? (int)rank : UNKNOWN;
}

int process_world_rank(pid_t pid)
{
	/* Innermost launcher first: torchrun under srun leaves all its ranks one SLURM_PROCID. */
	static const char *const variables[] = { "RANK=", "OMPI_COMM_WORLD_RANK=", "PMI_RANK=",
						 "SLURM_PROCID=" };
	FILE *file = open_proc_file(pid, "environ");
	size_t best = ARRAY_SIZE(variables), capacity = 0;
	char *entry = NULL;
	int rank = UNKNOWN;

	if (!file)
		return UNKNOWN;
	while (getdelim(&entry, &capacity, '\0', file) > 0)
		for (size_t i = 0; i < best; i++)
			if (strncmp(entry, variables[i], strlen(variables[i])) == 0) {
				rank = parse_rank(entry + strlen(variables[i]));
				best = i;
			}
	free(entry);
	fclose(file);
	return rank;
}
