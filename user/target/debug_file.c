/* Finds a binary's separate debug file where debuggers look for it. */
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <zlib.h>

#include "target/binary.h"

#define DEBUG_ROOT "/usr/lib/debug"

enum { ID_BYTES = 128 };

struct search {
	char id[ID_BYTES]; /* or "" */
	const char *link;  /* or NULL */
	GElf_Word crc;	   /* of the linked file */
	const char *path;
	int root;
	struct binary found;
};

/* Another user chose the name, so nothing is really opened until it is known to be a plain file. */
static bool open_in_root(int root, const char *path, struct binary *binary)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	int fd = syscall(SYS_openat2, root, path, &how, sizeof(how));
	struct stat status;
	char handle[32];

	if (fd < 0)
		return false;
	snprintf(handle, sizeof(handle), "/proc/self/fd/%d", fd);

	/* The files in /proc pass for regular ones, but have no size. */
	bool opened = !fstat(fd, &status) && status.st_size && binary_open(binary, handle);

	close(fd);
	return opened;
}

static bool matches(const struct search *search)
{
	char id[ID_BYTES];
	size_t bytes;

	binary_build_id(&search->found, id, sizeof(id));
	if (*id && *search->id)
		return strcmp(id, search->id) == 0;

	const char *contents = elf_rawfile(search->found.elf, &bytes);

	return search->link && contents &&
	       crc32_z(0, (const Bytef *)contents, bytes) == search->crc;
}

PRINTF_LIKE(2) static bool try_path(struct search *search, const char *format, ...)
{
	char path[PATH_MAX];
	va_list arguments;

	va_start(arguments, format);
	size_t length = vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);

	if (length >= sizeof(path) || !open_in_root(search->root, path, &search->found))
		return false;
	if (binary_has_symtab(&search->found) && matches(search))
		return true;
	binary_close(&search->found);
	return false;
}

static bool try_places(struct search *search)
{
	const char *id = search->id, *path = search->path, *link = search->link;
	int folder = (strrchr(path, '/') ?: path) - path;

	if (*id && try_path(search, DEBUG_ROOT "/.build-id/%.2s/%s.debug", id, id + 2))
		return true;
	return link && (try_path(search, "%.*s/%s", folder, path, link) ||
			try_path(search, "%.*s/.debug/%s", folder, path, link) ||
			try_path(search, DEBUG_ROOT "%.*s/%s", folder, path, link));
}

static bool try_root(struct search *search, const char *root)
{
	search->root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (search->root < 0)
		return false;

	bool found = try_places(search);

	close(search->root);
	return found;
}

void binary_add_debug_file_under(struct binary *binary, const char *root, const char *path)
{
	struct search search = { .path = path };

	if (binary_has_symtab(binary) && binary_has_section(binary, "debug_info"))
		return;
	binary_build_id(binary, search.id, sizeof(search.id));
	search.link = dwelf_elf_gnu_debuglink(binary->elf, &search.crc);
	if (search.link && strchr(search.link, '/'))
		search.link = NULL;
	if (!try_root(&search, root) && !try_root(&search, "/"))
		return;
	binary->debug_file = NEW(struct binary);
	*binary->debug_file = search.found;
}

void binary_add_debug_file(struct binary *binary, pid_t pid, const char *path)
{
	char root[32];

	snprintf(root, sizeof(root), "/proc/%d/root", pid);
	binary_add_debug_file_under(binary, root, path);
}
