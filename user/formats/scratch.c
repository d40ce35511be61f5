#include "formats/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/caller.h"

static const char *directory(void)
{
	const char *wanted = getenv("TMPDIR");

	return wanted && *wanted ? wanted : "/tmp";
}

bool scratch_fail(int cause, struct error *error)
{
	return fail(error, "cannot keep a temporary file in %s: %s; give another place in TMPDIR",
		    directory(), strerror(cause));
}

FILE *scratch_open(struct error *error)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/commbpf-XXXXXX", directory());
	caller_become();

	int fd = mkostemp(path, O_CLOEXEC);

	if (fd >= 0)
		unlink(path);
	caller_return();
	if (fd < 0)
		scratch_fail(errno, error);
	return fd < 0 ? NULL : must(fdopen(fd, "w"));
}
