#include "capture/discovery.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <unistd.h>

struct file_key {
	uint64_t device, inode;
};

struct search {
	struct discovery *discovery;
	enum detail detail;
	VECTOR(struct error) omissions;
};

static void examine_file(struct library_file *file, const char *path, enum detail detail, pid_t pid,
			 const char *mapped)
{
	struct binary binary;
	struct symbol marker;
	struct error refusal;

	if (!binary_open(&binary, path))
		return;
	binary_add_debug_file(&binary, pid, mapped);
	for (size_t i = 0; i < library_count && !file->library; i++)
		if (binary_find_symbol(&binary, libraries[i]->marker, &marker))
			file->library = libraries[i];
	if (file->library) {
		file->build = must(calloc(1, file->library->build_bytes));
		if (!file->library->examine(&binary, detail, file->build, &refusal)) {
			file->refusal = must(strdup(refusal.text));
			free(file->build);
			file->build = NULL;
		}
	}
	binary_close(&binary);
}

/* Returns NULL, with errno set, if the file cannot be opened. */
static const struct library_file *file_of(struct search *search, pid_t pid,
					  const struct mapping *mapping)
{
	struct file_key key = { mapping->device, mapping->inode };
	struct library_file *file = table_get(&search->discovery->files, &key);
	char path[32];

	if (file)
		return file;

	int fd = process_open_mapping(pid, mapping);

	if (fd < 0)
		return NULL;
	file = table_obtain(&search->discovery->files, &key, sizeof(*file));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	examine_file(file, path, search->detail, pid, mapping->path);
	if (file->build)
		file->fd = fd;
	else
		close(fd);
	return file;
}

/* A process that has just exited or unmapped a file is no omission. */
static void note_failure(struct search *search, pid_t pid)
{
	int cause = errno;

	if (cause == EACCES || cause == EPERM)
		fail(vector_push(&search->omissions, { "" }),
		     "no permission to inspect process %d; run commbpf with sudo", pid);
	else if (cause != ENOENT && cause != ESRCH)
		fail(vector_push(&search->omissions, { "" }), "cannot inspect process %d: %s", pid,
		     strerror(cause));
}

static void list_uses(struct search *search, struct target *target)
{
	mapping_list mappings = { 0 };

	if (!process_list_code(target->pid, &mappings))
		note_failure(search, target->pid);
	vector_for_each(&mappings, mapping) {
		const struct library_file *file = file_of(search, target->pid, mapping);

		if (!file && errno != ENOENT) {
			note_failure(search, target->pid);
			break;
		}
		if (file && file->build)
			vector_push(&target->uses, { file, must(strdup(mapping->path)) });
		else if (file && file->refusal)
			fail(vector_push(&search->omissions, { "" }),
			     "cannot trace process %d (%s): %s", target->pid, mapping->path,
			     file->refusal);
	}
	mapping_list_free(&mappings);
}

/* Returns whether the process is a target, now or from an earlier root. */
static bool consider(struct search *search, pid_t pid)
{
	vector_for_each(&search->discovery->targets, known)
		if (known->pid == pid)
			return true;

	struct target target = { .pid = pid, .pidfd = pidfd_open(pid, 0) };

	if (target.pidfd < 0) {
		note_failure(search, pid);
		return false;
	}
	list_uses(search, &target);
	if (!target.uses.count) {
		close(target.pidfd);
		return false;
	}
	target.world_rank = process_world_rank(pid);
	target.command = process_command(pid);
	vector_push(&search->discovery->targets, target);
	return true;
}

static void search_tree(struct search *search, pid_t root)
{
	size_t omissions = search->omissions.count;
	pid_list pids = { 0 };
	bool found = false;

	process_list_tree(root, &pids);
	vector_for_each(&pids, pid)
		found |= consider(search, *pid);
	free(pids.items);
	if (found || search->omissions.count > omissions)
		return;

	struct error titles = { "" };

	for (size_t i = 0; i < library_count; i++)
		fail(&titles, "%s%s%s", titles.text, i ? ", " : "", libraries[i]->title);
	fail(vector_push(&search->omissions, { "" }),
	     "no supported library (%s) in process %d or its descendants; give the pid of a rank "
	     "or of its launcher, once the job has loaded the library",
	     titles.text, root);
}

static bool check_root(pid_t pid, struct error *error)
{
	int pidfd = pidfd_open(pid, 0);

	if (pidfd >= 0) {
		close(pidfd);
		return true;
	}
	if (errno == ESRCH)
		return fail(error, "no such process: %d; find the job's pid with ps or nvidia-smi",
			    pid);
	if (errno == EINVAL || errno == ENOENT)
		return fail(error, "%d is a thread; give the pid of its process", pid);
	return fail(error, "cannot open process %d: %s", pid, strerror(errno));
}

bool discovery_check_roots(const pid_list *roots, struct error *error)
{
	vector_for_each(roots, root)
		if (!check_root(*root, error))
			return false;
	return true;
}

/* Processes of unknown rank come last. */
static int compare_targets(const void *left, const void *right)
{
	const struct target *a = left, *b = right;

	if (a->world_rank != b->world_rank)
		return (unsigned)a->world_rank < (unsigned)b->world_rank ? -1 : 1;
	return a->pid - b->pid;
}

bool discover(struct discovery *discovery, const pid_list *roots, enum detail detail,
	      struct error *error)
{
	struct search search = { .discovery = discovery, .detail = detail };

	*discovery = (struct discovery){ .files = TABLE_OF(struct file_key) };
	vector_for_each(roots, root)
		search_tree(&search, *root);

	if (discovery->targets.count) {
		qsort(discovery->targets.items, discovery->targets.count, sizeof(struct target),
		      compare_targets);
		vector_for_each(&search.omissions, omission)
			say("%s", omission->text);
	} else if (search.omissions.count) {
		*error = search.omissions.items[0];
	}
	free(search.omissions.items);
	return discovery->targets.count;
}

static void release_file(void *value)
{
	struct library_file *file = value;

	if (file->build)
		close(file->fd);
	free(file->build);
	free(file->refusal);
	free(file);
}

void discovery_free(struct discovery *discovery)
{
	vector_for_each(&discovery->targets, target) {
		vector_for_each(&target->uses, use)
			free(use->path);
		free(target->uses.items);
		free(target->command);
		close(target->pidfd);
	}
	free(discovery->targets.items);
	table_clear(&discovery->files, release_file);
}
