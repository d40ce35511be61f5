#include "cli/plugin_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "libs/nccl/plugin.h"
#include "util/caller.h"

__asm__(".pushsection .rodata\n"
	".globl plugin_bytes, plugin_bytes_end\n"
	"plugin_bytes: .incbin \"" PLUGIN_PATH "\"\n"
	"plugin_bytes_end:\n"
	".popsection");

/* The command runs as the caller, whose files are read with the caller's rights. */
static const char *find_setting(void)
{
	const struct passwd *user = caller_name() ? getpwnam(caller_name()) : getpwuid(getuid());

	caller_become();

	const char *where = nccl_find_plugin_setting(user ? user->pw_dir : "");

	caller_return();
	return where;
}

bool plugin_lend(struct lent_plugin *plugin, struct error *error)
{
	const char *where = find_setting(), *directory = getenv("TMPDIR") ?: P_tmpdir;
	ssize_t bytes = plugin_bytes_end - plugin_bytes;
	struct statvfs mount;

	*plugin->path = '\0';
	if (where) {
		say(NCCL_PLUGIN_VARIABLE
		    " is set in %s, and stays so. There will be GPU time only if "
		    "that plugin asks for kernel events.",
		    where);
		return true;
	}
	snprintf(plugin->path, sizeof(plugin->path), "%s/commbpf-plugin-XXXXXX.so", directory);

	int fd = mkostemps(plugin->path, strlen(".so"), O_CLOEXEC);
	bool is_written = fd >= 0 && write(fd, plugin_bytes, bytes) == bytes && !fchmod(fd, 0555) &&
			  !fstatvfs(fd, &mount);
	const char *cause = !is_written		       ? strerror(errno)
			    : mount.f_flag & ST_NOEXEC ? "it is mounted noexec"
						       : NULL;

	if (fd >= 0)
		close(fd);
	if (fd >= 0 && cause)
		plugin_take_back(plugin);
	if (cause)
		return fail(error,
			    "cannot put NCCL's plugin in %s: %s; give another place in TMPDIR",
			    directory, cause);
	setenv(NCCL_PLUGIN_VARIABLE, plugin->path, true);
	return true;
}

void plugin_take_back(const struct lent_plugin *plugin)
{
	if (*plugin->path)
		unlink(plugin->path);
}
