#include "util/host.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "util/text.h"

struct host_name host_name(void)
{
	/* A container's hostname is not its node's. */
	const char *given = getenv("COMMBPF_HOST");
	struct utsname system;
	struct host_name name;

	uname(&system);

	const char *text = given && *given ? given : system.nodename;

	text_copy(name.text, sizeof(name.text), text, strlen(text));
	return name;
}
