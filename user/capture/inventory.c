/*
 * A mapped file belongs to another user, who can make it anything or shorten it while it is read.
 * So it is examined in a child with limits, where a crash or a loop is just a refusal.
 *
 * PyTorch maps hundreds of files, and a fork costs more than looking at most of them. So files of
 * one owner on one file system, which gain nothing by misleading each other, share a child. Any
 * that it does not finish get one each.
 */
#include "capture/inventory.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/confine.h"
#include "util/text.h"

enum { MOST_CPU_S = 3, MOST_SHARED_CPU_S = 1, MOST_AT_ONCE = 64 };

/* A deleted file's inode number is soon another's. */
struct file_key {
	uint64_t device, inode, size, modified_ns;
};

typedef VECTOR(struct library_file) file_list;

struct mapped_file {
	const struct mapping *mapping;
	int fd;
	uid_t owner;
	struct file_key key;
};

/* Apart from the findings, so that a file with no library touches none of their pages. */
struct progress {
	size_t finished;  /* libraries */
	uint64_t present; /* a bit for each */
};

struct finding {
	bool usable;
	struct error refusal;
	_Alignas(max_align_t) char build[];
};

/* One child's work. It shares the memory of the last two. */
struct batch {
	const struct request *request;
	pid_t pid;
	const struct mapped_file *files[MOST_AT_ONCE];
	size_t count;
	struct progress *progress; /* for each file */
	char *findings;		   /* for each file and library */
};

static size_t finding_bytes(void)
{
	size_t bytes = 0;

	for (size_t i = 0; i < library_count; i++)
		bytes = MAX(bytes, sizeof(struct finding) + libraries[i]->build_bytes);
	return roundup(bytes, sizeof(max_align_t));
}

static struct finding *finding_for(const struct batch *batch, size_t file, size_t library)
{
	return (struct finding *)(batch->findings +
				  (file * library_count + library) * finding_bytes());
}

struct inventory inventory_new(struct request request)
{
	return (struct inventory){ request, TABLE_OF(struct file_key) };
}

/* `binary` is NULL if the file is not one. */
static void examine(const struct batch *batch, size_t file, const struct binary *binary)
{
	volatile struct progress *progress = &batch->progress[file];

	for (size_t i = 0; i < library_count; progress->finished = ++i) {
		struct finding *finding = finding_for(batch, file, i);

		if (!binary || !library_is_wanted(libraries[i], batch->request) ||
		    !libraries[i]->is_in(binary))
			continue;
		progress->present |= UINT64_C(1) << i;
		finding->usable =
			libraries[i]->examine(binary, batch->request->detail,
					      (struct build *)finding->build, &finding->refusal);
		if (finding->usable && libraries[i]->apply)
			libraries[i]->apply(batch->request, (struct build *)finding->build);
	}
}

static void run_child(const struct batch *batch)
{
	struct binary binaries[MOST_AT_ONCE];
	bool is_binary[MOST_AT_ONCE];
	int fds[MOST_AT_ONCE];

	for (size_t i = 0; i < batch->count; i++)
		fds[i] = batch->files[i]->fd;
	confine(fds, batch->count, batch->count > 1 ? MOST_SHARED_CPU_S : MOST_CPU_S);
	for (size_t i = 0; i < batch->count; i++) {
		char handle[40];

		snprintf(handle, sizeof(handle), "/proc/self/fd/%zu", i);
		is_binary[i] = binary_open(&binaries[i], handle);
		if (is_binary[i])
			binary_add_debug_file(&binaries[i], batch->pid,
					      batch->files[i]->mapping->path);
	}
	confine_leave_root();
	for (size_t i = 0; i < batch->count; i++)
		examine(batch, i, is_binary[i] ? &binaries[i] : NULL);
}

static struct library_file adopt(const struct library *library, const struct finding *finding)
{
	const struct build *build = (const struct build *)finding->build;
	struct library_file file = { .library = library };

	if (finding->usable && build->site_count <= MOST_SITES)
		file.build =
			memcpy(must(malloc(library->build_bytes)), build, library->build_bytes);
	else
		file.refusal = must(strndup(finding->refusal.text, sizeof(finding->refusal) - 1));
	return file;
}

static void adopt_all(const struct batch *batch, size_t file, file_list *found)
{
	struct progress progress = batch->progress[file];

	for (size_t i = 0; i < library_count && i <= progress.finished; i++) {
		const struct library *library = progress.present >> i & 1 ? libraries[i] : NULL;

		if (i == progress.finished)
			vector_push(found,
				    { library, .refusal = must(strdup(
						       "reading it crashed or took too long, so it "
						       "is probably damaged; install it again")) });
		else if (library)
			vector_push(found, adopt(library, finding_for(batch, file, i)));
	}
}

/* Returns 0, or the errno for which there could be no child. */
static int examine_in_child(struct inventory *inventory, struct batch *batch)
{
	size_t head = MOST_AT_ONCE * sizeof(struct progress);
	size_t bytes = head + batch->count * library_count * finding_bytes();

	batch->progress = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			       MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (batch->progress == MAP_FAILED)
		return errno;
	batch->findings = (char *)batch->progress + head;

	pid_t child = fork();
	int failure = child < 0 ? errno : 0;

	if (!child) {
		run_child(batch);
		_exit(EXIT_SUCCESS);
	}
	if (child > 0)
		waitpid(child, NULL, 0);
	for (size_t i = 0; child > 0 && i < batch->count; i++) {
		const struct file_key *key = &batch->files[i]->key;

		if ((batch->count == 1 || batch->progress[i].finished == library_count) &&
		    !table_get(&inventory->files, key))
			adopt_all(batch, i,
				  table_obtain(&inventory->files, key, sizeof(file_list)));
	}
	munmap(batch->progress, bytes);
	return failure;
}

/* Examines the first file, and with it any of the others that can share its child. */
static int examine_first(struct inventory *inventory, pid_t pid, const struct mapped_file *files,
			 size_t count)
{
	struct batch batch = { &inventory->request, pid, { files }, .count = 1 };

	/* Descriptors must rise, or confine() could put one in the place of a later one. */
	for (const struct mapped_file *file = files + 1; file < files + count; file++)
		if (file->owner == files->owner && file->key.device == files->key.device &&
		    file->fd > batch.files[batch.count - 1]->fd &&
		    !table_get(&inventory->files, &file->key))
			batch.files[batch.count++] = file;
	return examine_in_child(inventory, &batch);
}

static struct mapped_file describe(const struct mapping *mapping, int fd)
{
	struct stat status = { 0 };

	fstat(fd, &status);
	return (struct mapped_file){
		mapping,
		fd,
		status.st_uid,
		{ mapping->device, mapping->inode, status.st_size,
		  (uint64_t)status.st_mtim.tv_sec * NS_PER_S + status.st_mtim.tv_nsec },
	};
}

/* Closes the files. Returns 0, or the errno for which one could not be examined. */
static int list_uses(struct inventory *inventory, pid_t pid, const struct mapped_file *files,
		     size_t count, use_list *uses)
{
	bool may_share = true;
	int failure = 0;

	for (size_t at = 0; at < count; at++) {
		const struct mapped_file *file = &files[at];
		const struct mapping *mapping = file->mapping;

		if (may_share && !table_get(&inventory->files, &file->key))
			examine_first(inventory, pid, file, count - at);
		if (!table_get(&inventory->files, &file->key)) {
			may_share = false;
			failure = examine_first(inventory, pid, file, 1) ?: failure;
		}

		file_list *found = table_get(&inventory->files, &file->key);

		for (size_t i = 0; found && i < found->count; i++)
			vector_push(uses,
				    { &found->items[i], text_clean(must(strdup(mapping->path))),
				      mapping->device, mapping->inode,
				      mapping->start - mapping->file_offset, dup(file->fd) });
		close(file->fd);
	}
	return failure;
}

/* A child takes three descriptors for each file, and the rest of commbpf needs its own. */
static size_t most_open_files(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	return MAX(MIN(limit.rlim_cur / 16, MOST_AT_ONCE), 1);
}

int inventory_list(struct inventory *inventory, const struct process *process, use_list *uses)
{
	mapping_list mappings = { 0 };
	int failure = process_list_code(process, &mappings) ? 0 : errno;
	size_t most = most_open_files();

	for (size_t next = 0; next < mappings.count;) {
		struct mapped_file files[MOST_AT_ONCE];
		size_t count = 0;

		for (; next < mappings.count && count < most; next++) {
			int fd = process_open_mapping(process, &mappings.items[next]);

			if (fd >= 0)
				files[count++] = describe(&mappings.items[next], fd);
			else
				failure = errno;
		}
		failure = list_uses(inventory, process->pid, files, count, uses) ?: failure;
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
