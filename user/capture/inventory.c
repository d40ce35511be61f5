/*
 * A mapped file belongs to another user, who can make it anything or shorten it while it is read.
 * So it is examined in a child with limits, where a crash or a loop is just a refusal.
 */
#include "capture/inventory.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/text.h"

enum { MOST_CPU_S = 3, MOST_WALL_S = 20, NOBODY = 65534 };
#define MOST_HEAP_BYTES (UINT64_C(2) << 30)

/* A deleted file's inode number is soon another's. */
struct file_key {
	uint64_t device, inode, size, modified_ns;
};

/* In memory that the child shares. */
struct finding {
	size_t library; /* its index, or library_count */
	bool finished, usable;
	struct error refusal;
	_Alignas(max_align_t) char build[];
};

struct inventory inventory_new(enum detail detail)
{
	return (struct inventory){ detail, TABLE_OF(struct file_key) };
}

static void confine(int fd)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setrlimit(RLIMIT_CPU, &(struct rlimit){ MOST_CPU_S, MOST_CPU_S });
	setrlimit(RLIMIT_DATA, &(struct rlimit){ MOST_HEAP_BYTES, MOST_HEAP_BYTES });
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	alarm(MOST_WALL_S);
	/* Its copies of the links would keep the probes in place. */
	dup2(fd, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
}

static void examine(enum detail detail, pid_t pid, const char *path, struct finding *finding)
{
	struct binary binary;
	struct symbol marker;

	if (!binary_open(&binary, "/proc/self/fd/0"))
		return;
	binary_add_debug_file(&binary, pid, path);
	/* With the files open, root has nothing more to do. This fails where there is no nobody. */
	(void)!setresuid(NOBODY, NOBODY, NOBODY);
	for (size_t i = 0; i < library_count; i++)
		if (binary_find_symbol(&binary, libraries[i]->marker, &marker)) {
			finding->library = i;
			finding->usable = libraries[i]->examine(
				&binary, detail, (struct build *)finding->build, &finding->refusal);
			return;
		}
}

static void adopt(struct library_file *file, const struct finding *finding)
{
	const struct build *build = (const struct build *)finding->build;

	if (finding->library < library_count)
		file->library = libraries[finding->library];
	if (!finding->finished)
		file->refusal =
			must(strdup("reading it crashed or took too long, so it is probably "
				    "damaged; install it again"));
	else if (file->library && finding->usable && build->site_count <= MOST_SITES)
		file->build = memcpy(must(malloc(file->library->build_bytes)), build,
				     file->library->build_bytes);
	else if (file->library)
		file->refusal = must(strndup(finding->refusal.text, sizeof(finding->refusal) - 1));
}

static bool examine_in_child(struct library_file *file, enum detail detail, int fd, pid_t pid,
			     const char *path)
{
	size_t bytes = 0;

	for (size_t i = 0; i < library_count; i++)
		bytes = MAX(bytes, sizeof(struct finding) + libraries[i]->build_bytes);

	struct finding *finding =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (finding == MAP_FAILED)
		return false;
	finding->library = library_count;

	pid_t child = fork();

	if (!child) {
		confine(fd);
		examine(detail, pid, path, finding);
		finding->finished = true;
		_exit(EXIT_SUCCESS);
	}
	if (child > 0) {
		waitpid(child, NULL, 0);
		adopt(file, finding);
	}
	munmap(finding, bytes);
	return child > 0;
}

/* Returns NULL, with errno set, if the file cannot be examined. */
static struct library_file *file_of(struct inventory *inventory, pid_t pid,
				    const struct mapping *mapping, int fd)
{
	struct library_file examined = { 0 };
	struct stat status = { 0 };

	fstat(fd, &status);

	struct file_key key = { mapping->device, mapping->inode, status.st_size,
				(uint64_t)status.st_mtim.tv_sec * NS_PER_S +
					status.st_mtim.tv_nsec };
	struct library_file *file = table_get(&inventory->files, &key);

	if (!file && examine_in_child(&examined, inventory->detail, fd, pid, mapping->path)) {
		file = table_obtain(&inventory->files, &key, sizeof(*file));
		*file = examined;
	}
	return file;
}

int inventory_list(struct inventory *inventory, const struct process *process, use_list *uses)
{
	mapping_list mappings = { 0 };
	int failure = process_list_code(process, &mappings) ? 0 : errno;

	vector_for_each(&mappings, mapping) {
		int fd = process_open_mapping(process, mapping);
		struct library_file *file =
			fd < 0 ? NULL : file_of(inventory, process->pid, mapping, fd);

		if (!file)
			failure = errno;
		if (file && (file->build || file->refusal))
			vector_push(uses, { file, text_clean(must(strdup(mapping->path))),
					    mapping->device, mapping->inode, fd });
		else if (fd >= 0)
			close(fd);
	}
	mapping_list_free(&mappings);
	return failure;
}

void use_list_free(use_list *uses)
{
	vector_for_each(uses, use) {
		free(use->path);
		close(use->fd);
	}
	free(uses->items);
}

static void release_file(void *value)
{
	struct library_file *file = value;

	free(file->build);
	free(file->refusal);
	free(file);
}

void inventory_free(struct inventory *inventory)
{
	table_clear(&inventory->files, release_file);
}
