#include "target/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/kcmp.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "model/trace.h"
#include "util/table.h"
#include "util/text.h"

enum { COMMAND_BYTES = 1024 };

/* The kernel's task flags. */
enum { PF_FORKNOEXEC = 0x40, PF_KTHREAD = 0x200000 };

bool process_open(struct process *process, pid_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d", pid);
	*process = (struct process){ pid, open(path, O_PATH | O_DIRECTORY | O_CLOEXEC), -1 };
	if (process->directory < 0)
		return false;
	process->stat = openat(process->directory, "stat", O_RDONLY | O_CLOEXEC);
	if (process->stat < 0)
		close(process->directory);
	return process->stat >= 0;
}

void process_close(const struct process *process)
{
	close(process->stat);
	close(process->directory);
}

FILE *process_open_file(const struct process *process, const char *name)
{
	int fd = openat(process->directory, name, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? NULL : must(fdopen(fd, "r"));
}

void process_list_all(pid_list *pids)
{
	DIR *proc = opendir("/proc");

	for (const struct dirent *entry; proc && (entry = readdir(proc));)
		if (atoi(entry->d_name) > 0)
			vector_push(pids, atoi(entry->d_name));
	if (proc)
		closedir(proc);
}

bool process_parse_stat(const char *text, struct process_stat *stat)
{
	/* As numbered in proc(5). */
	enum { PARENT = 4, GROUP, SESSION, FLAGS = 9, THREADS = 20, START = 22, VIRTUAL_BYTES };
	enum { STACK_START = 28, EXIT_SIGNAL = 38 };
	/* The name, in brackets, may hold any character. */
	const char *name_end = strrchr(text, ')');
	uint64_t fields[EXIT_SIGNAL + 1];

	if (!name_end || strnlen(name_end, 3) < 3)
		return false;

	char state = name_end[2], *end = (char *)name_end + 3;

	for (size_t i = PARENT; i < ARRAY_SIZE(fields); i++) {
		const char *number = end;

		fields[i] = strtoull(number, &end, 10);
		if (end == number)
			return false;
	}
	*stat = (struct process_stat){
		.parent = fields[PARENT],
		.group = fields[GROUP],
		.session = fields[SESSION],
		/* A main thread that ends before the others is a zombie too. */
		.exited = state == 'X' || (state == 'Z' && fields[THREADS] <= 1),
		.stopped = state == 'T',
		.trapped = state == 't',
		.main_thread_ended = state == 'Z',
		.in_kernel = fields[FLAGS] & PF_KTHREAD,
		.is_thread = fields[EXIT_SIGNAL] == UINT64_MAX,
		.only_forked = fields[FLAGS] & PF_FORKNOEXEC,
		.start_ticks = fields[START],
		.virtual_bytes = fields[VIRTUAL_BYTES],
		.stack_start = fields[STACK_START],
	};
	return true;
}

struct process_stat process_stat(const struct process *process)
{
	struct process_stat stat = { .exited = true };
	char text[1024];
	ssize_t length = pread(process->stat, text, sizeof(text) - 1, 0);

	text[MAX(length, 0)] = '\0';
	process_parse_stat(text, &stat);
	return stat;
}

/* Copies what follows `key` on its line of the status file; "" if there is none. */
static void read_status(const struct process *process, const char *key, char *value, size_t size)
{
	FILE *file = process_open_file(process, "status");
	char *line = NULL;
	size_t capacity = 0;

	*value = '\0';
	while (file && !*value && getline(&line, &capacity, file) > 0)
		if (strncmp(line, key, strlen(key)) == 0)
			snprintf(value, size, "%s", line + strlen(key));
	free(line);
	if (file)
		fclose(file);
}

uint64_t process_code_kib(const struct process *process)
{
	char value[32];

	read_status(process, "VmLib:", value, sizeof(value));
	return strtoull(value, NULL, 10);
}

uid_t process_user(const struct process *process)
{
	char users[64];

	read_status(process, "Uid:", users, sizeof(users));
	return *users ? strtoul(users, NULL, 10) : (uid_t)-1;
}

bool process_shares_memory(const struct process *process, pid_t other)
{
	return syscall(SYS_kcmp, process->pid, other, KCMP_VM, 0, 0) == 0;
}

unsigned process_pid_depth(const struct process *process)
{
	char pids[512];
	unsigned count = 0;

	read_status(process, "NSpid:", pids, sizeof(pids));
	for (const char *tab = pids; (tab = strchr(tab, '\t')); tab++)
		count++;
	return count ? count - 1 : 0;
}

static void parse_maps(FILE *maps, bool each_once, mapping_list *mappings)
{
	struct table listed = TABLE_OF(uint64_t[2]);
	char *line = NULL;
	size_t capacity = 0;

	while (getline(&line, &capacity, maps) > 0) {
		struct mapping mapping;
		char permissions[5] = "";
		unsigned major, minor;
		int path_at = 0;

		if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
			   &mapping.start, &mapping.end, permissions, &mapping.file_offset, &major,
			   &minor, &mapping.inode, &path_at) != 7)
			continue;
		mapping.device = (uint64_t)major << 32 | minor;

		uint64_t key[] = { mapping.device, mapping.inode };

		if (permissions[2] != 'x' || !mapping.inode ||
		    (each_once && table_get(&listed, key)))
			continue;
		table_put(&listed, key, mappings);
		mapping.path = must(strndup(line + path_at, strcspn(line + path_at, "\n")));
		vector_push(mappings, mapping);
	}
	table_clear(&listed, NULL);
	free(line);
}

void process_parse_maps(FILE *maps, mapping_list *mappings)
{
	parse_maps(maps, true, mappings);
}

static bool list_code(const struct process *process, bool each_once, mapping_list *mappings)
{
	FILE *maps = process_open_file(process, "maps");

	if (!maps)
		return false;
	parse_maps(maps, each_once, mappings);
	fclose(maps);
	return true;
}

bool process_list_code(const struct process *process, mapping_list *mappings)
{
	return list_code(process, true, mappings);
}

bool process_list_code_pieces(const struct process *process, mapping_list *mappings)
{
	return list_code(process, false, mappings);
}

void mapping_list_free(mapping_list *mappings)
{
	vector_for_each(mappings, mapping)
		free(mapping->path);
	free(mappings->items);
}

/* The name may have been given to another file since, or to a link that leads elsewhere. */
static int open_by_name(const struct process *process, const struct mapping *mapping)
{
	struct open_how how = { O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	int root = openat(process->directory, "root", O_PATH | O_CLOEXEC);
	int fd = root < 0 ? -1 : syscall(SYS_openat2, root, mapping->path, &how, sizeof(how));
	struct stat status;

	if (root >= 0)
		close(root);
	if (fd >= 0 && !fstat(fd, &status) && status.st_ino == mapping->inode)
		return fd;
	if (fd >= 0)
		close(fd);
	errno = EPERM;
	return -1;
}

int process_open_mapping(const struct process *process, const struct mapping *mapping)
{
	char name[64];

	snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, mapping->start,
		 mapping->end);

	/* O_PATH, because merely opening a device can act on it. */
	int fd = openat(process->directory, name, O_PATH | O_CLOEXEC);

	/* Following those links takes more privilege than reading the process does. */
	return fd < 0 && (errno == EPERM || errno == EACCES) ? open_by_name(process, mapping) : fd;
}

char *process_command(const struct process *process)
{
	FILE *file = process_open_file(process, "cmdline");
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
