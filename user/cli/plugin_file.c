#include "cli/plugin_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <zlib.h>

#include "nccl_conf.h"
#include "util/caller.h"

/*
 * The name reaches other nodes and outlives the capture, and NCCL runs whatever it finds there.
 * So it lies where only root can create a file, on any node.
 */
#define LENDING_DIRECTORY "/var/lib/commbpf"

extern const unsigned char plugin_bytes[], plugin_bytes_end[];

__asm__(".pushsection .rodata\n"
	".globl plugin_bytes, plugin_bytes_end\n"
	"plugin_bytes: .incbin \"" PLUGIN_PATH "\"\n"
	"plugin_bytes_end:\n"
	".popsection");

/* Returns why it could not, or NULL. */
static const char *fill(int fd)
{
	ssize_t bytes = plugin_bytes_end - plugin_bytes;
	struct statvfs mount;

	errno = ENOSPC; /* a short write sets none */
	if (write(fd, plugin_bytes, bytes) != bytes || fchmod(fd, 0555) || fsync(fd) ||
	    fstatvfs(fd, &mount))
		return strerror(errno);
	return mount.f_flag & ST_NOEXEC ? "its file system is mounted noexec" : NULL;
}

bool plugin_install(const char *path, struct error *error)
{
	char draft[PATH_MAX];
	struct stat status;

	if (!lstat(path, &status) && !S_ISREG(status.st_mode))
		return fail(error, "cannot write to %s: it is not a plain file", path);
	snprintf(draft, sizeof(draft), "%s.XXXXXX", path);

	int fd = mkostemp(draft, O_CLOEXEC);

	if (fd < 0)
		return fail(error, "cannot write to %s: %s", path, strerror(errno));

	const char *cause = fill(fd) ?: rename(draft, path) ? strerror(errno) : NULL;

	close(fd);
	if (cause)
		unlink(draft);
	return !cause || fail(error, "cannot write to %s: %s", path, cause);
}

/* The command runs as the caller, whose files are read with the caller's rights. */
static bool find_setting(struct nccl_plugin_setting *setting)
{
	const struct passwd *user = caller_name() ? getpwnam(caller_name()) : NULL;

	caller_become();

	bool is_set = nccl_find_plugin_setting(user ? user->pw_dir : getenv("HOME"), setting);

	caller_return();
	return is_set;
}

bool plugin_lend(struct error *error)
{
	struct nccl_plugin_setting setting = { "the environment", "" };
	char path[PATH_MAX];
	struct error why;

	if (getenv(NCCL_PLUGIN_VARIABLE) || find_setting(&setting)) {
		say(NCCL_PLUGIN_VARIABLE " is set in %s, and stays so. There will be GPU time only "
					 "if that plugin asks for kernel events.",
		    setting.file);
		return true;
	}
	snprintf(path, sizeof(path), LENDING_DIRECTORY "/plugin-%08lx.so",
		 crc32(0, plugin_bytes, plugin_bytes_end - plugin_bytes));
	/* The command must be able to read it, whatever the umask. */
	if (!mkdir(LENDING_DIRECTORY, 0755))
		chmod(LENDING_DIRECTORY, 0755);
	if (!plugin_install(path, &why))
		return fail(error,
			    "%s; run `commbpf plugin -o FILE` and set " NCCL_PLUGIN_VARIABLE
			    "=FILE",
			    why.text);
	setenv(NCCL_PLUGIN_VARIABLE, path, true);
	return true;
}
