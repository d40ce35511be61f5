#include "util/caller.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/base.h"

const char *caller_name(void)
{
	if (getuid() != 0 || !getenv("SUDO_UID") || !getenv("SUDO_GID"))
		return NULL;
	return getenv("SUDO_USER") ?: getenv("SUDO_UID");
}

static id_t id_in(const char *variable)
{
	return strtoul(getenv(variable) ?: "", NULL, 10);
}

static void insist(bool done)
{
	if (done)
		return;
	say("cannot act as the user who ran sudo: %s; unset SUDO_UID to write as root",
	    strerror(errno));
	exit(EXIT_FAILURE);
}

static bool take_groups(void)
{
	return !initgroups(caller_name(), id_in("SUDO_GID"));
}

void caller_become(void)
{
	int saved = errno;

	if (caller_name())
		insist(take_groups() && !setegid(id_in("SUDO_GID")) && !seteuid(id_in("SUDO_UID")));
	errno = saved;
}

/* The caller's other groups stay, which gives root nothing. */
void caller_return(void)
{
	int saved = errno;

	if (caller_name())
		insist(!seteuid(0) && !setegid(getgid()));
	errno = saved;
}

bool caller_become_for_good(void)
{
	if (!caller_name())
		return true;

	const struct passwd *account = getpwuid(id_in("SUDO_UID"));

	if (account) {
		setenv("HOME", account->pw_dir, true);
		setenv("USER", account->pw_name, true);
		setenv("LOGNAME", account->pw_name, true);
	}
	return take_groups() && !setgid(id_in("SUDO_GID")) && !setuid(id_in("SUDO_UID"));
}
