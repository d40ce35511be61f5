/*
 * A mapped file belongs to another user, who can make it anything or shorten it while it is read.
 * So it is examined in a child with limits, where a crash or a loop is just a refusal.
 */
#include "capture/inventory.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/confine.h"
#include "util/text.h"

enum { MOST_CPU_S = 3 };

/* A deleted file's inode number is soon another's. */
struct file_key {
	uint64_t device, inode, size, modified_ns;
};

typedef VECTOR(struct library_file) file_list;

/* In memory that the child shares, one for each library. */
struct finding {
	bool finished, present, usable;
	struct error refusal;
	_Alignas(max_align_t) char build[];
};

static size_t finding_bytes(void)
{
	size_t bytes = 0;

	for (size_t i = 0; i < library_count; i++)
		bytes = MAX(bytes, sizeof(struct finding) + libraries[i]->build_bytes);
	return roundup(bytes, sizeof(max_align_t));
}

static struct finding *finding_for(void *findings, size_t library)
{
	return (struct finding *)((char *)findings + library * finding_bytes());
}

struct inventory inventory_new(struct request request)
{
	return (struct inventory){ request, TABLE_OF(struct file_key) };
}

static void examine(const struct request *request, pid_t pid, const char *path, void *findings)
{
	struct binary binary;
	bool is_binary = binary_open(&binary, "/proc/self/fd/0");

	if (is_binary)
		binary_add_debug_file(&binary, pid, path);
	confine_leave_root();
	for (size_t i = 0; i < library_count; i++) {
		struct finding *finding = finding_for(findings, i);

		finding->present = is_binary && library_is_wanted(libraries[i], request) &&
				   libraries[i]->is_in(&binary);
		finding->usable =
			finding->present &&
			libraries[i]->examine(&binary, request->detail,
					      (struct build *)finding->build, &finding->refusal);
		if (finding->usable && libraries[i]->apply)
			libraries[i]->apply(request, (struct build *)finding->build);
		finding->finished = true;
	}
}

static struct library_file adopt(const struct library *library, const struct finding *finding)
{
	const struct build *build = (const struct build *)finding->build;
	struct library_file file = { .library = finding->present ? library : NULL };

	if (!finding->finished)
		file.refusal = must(strdup("reading it crashed or took too long, so it is probably "
					   "damaged; install it again"));
	else if (finding->usable && build->site_count <= MOST_SITES)
		file.build =
			memcpy(must(malloc(library->build_bytes)), build, library->build_bytes);
	else
		file.refusal = must(strndup(finding->refusal.text, sizeof(finding->refusal) - 1));
	return file;
}

static bool examine_in_child(file_list *found, const struct request *request, int fd, pid_t pid,
			     const char *path)
{
	size_t bytes = library_count * finding_bytes();
	void *findings =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (findings == MAP_FAILED)
		return false;

	pid_t child = fork();
	bool finished = child > 0;

	if (!child) {
		confine(&fd, 1, MOST_CPU_S);
		examine(request, pid, path, findings);
		_exit(EXIT_SUCCESS);
	}
	if (child > 0)
		waitpid(child, NULL, 0);
	for (size_t i = 0; finished && i < library_count; i++) {
		const struct finding *finding = finding_for(findings, i);

		finished = finding->finished;
		if (finding->present || !finished)
			vector_push(found, adopt(libraries[i], finding));
	}
	munmap(findings, bytes);
	return child > 0;
}

/* Returns NULL, with errno set, if the file cannot be examined. */
static file_list *libraries_in(struct inventory *inventory, pid_t pid,
			       const struct mapping *mapping, int fd)
{
	file_list examined = { 0 };
	struct stat status = { 0 };

	fstat(fd, &status);

	struct file_key key = { mapping->device, mapping->inode, status.st_size,
				(uint64_t)status.st_mtim.tv_sec * NS_PER_S +
					status.st_mtim.tv_nsec };
	file_list *found = table_get(&inventory->files, &key);

	if (!found && examine_in_child(&examined, &inventory->request, fd, pid, mapping->path)) {
		found = table_obtain(&inventory->files, &key, sizeof(*found));
		*found = examined;
	}
	return found;
}

int inventory_list(struct inventory *inventory, const struct process *process, use_list *uses)
{
	mapping_list mappings = { 0 };
	int failure = process_list_code(process, &mappings) ? 0 : errno;

	vector_for_each(&mappings, mapping) {
		int fd = process_open_mapping(process, mapping);
		file_list *found =
			fd < 0 ? NULL : libraries_in(inventory, process->pid, mapping, fd);

		if (!found)
			failure = errno;
		for (size_t i = 0; found && i < found->count; i++)
			vector_push(uses,
				    { &found->items[i], text_clean(must(strdup(mapping->path))),
				      mapping->device, mapping->inode,
				      mapping->start - mapping->file_offset, dup(fd) });
		if (fd >= 0)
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
	file_list *found = value;

	vector_for_each(found, file) {
		free(file->build);
		free(file->refusal);
	}
	free(found->items);
	free(found);
}

void inventory_free(struct inventory *inventory)
{
	table_clear(&inventory->files, release_file);
}
