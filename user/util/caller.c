#include "util/caller.h"

#include <errno.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/base.h"

static bool is_under_sudo(void)
{
	return getuid() == 0 && getenv("SUDO_UID") && getenv("SUDO_GID");
}

static void insist(bool done)
{
	if (done)
		return;
	say("cannot act as the user who ran sudo: %s; unset SUDO_UID to write as root",
	    strerror(errno));
	exit(EXIT_FAILURE);
}

void caller_become(void)
{
	if (!is_under_sudo())
		return;

	int saved = errno;
	gid_t group = strtoul(getenv("SUDO_GID") ?: "", NULL, 10);

	insist(!initgroups(getenv("SUDO_USER") ?: "", group) && !setegid(group) &&
	       !seteuid(strtoul(getenv("SUDO_UID") ?: "", NULL, 10)));
	errno = saved;
}

/* The caller's other groups stay, which gives root nothing. */
void caller_return(void)
{
	int saved = errno;

	if (is_under_sudo())
		insist(!seteuid(0) && !setegid(getgid()));
	errno = saved;
}
