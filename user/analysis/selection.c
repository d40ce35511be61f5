#include "analysis/selection.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "util/text.h"

bool selection_has_span(const struct selection *selection, const struct span *span)
{
	return span->start_ns >= selection->from_ns && span->start_ns < selection->until_ns;
}

bool selection_has_comm(const struct selection *selection, uint64_t comm, const char *members)
{
	const char *wanted = selection->comm;
	uint64_t id;
	char digits[17];

	if (!wanted || (members && strcmp(members, wanted) == 0) ||
	    (text_to_hex(wanted, &id) && id == comm))
		return true;
	/* Lanes show an id's first four digits. */
	wanted += strncmp(wanted, "0x", 2) == 0 ? 2 : 0;
	snprintf(digits, sizeof(digits), "%016" PRIx64, comm);
	return strlen(wanted) >= 4 && strncasecmp(digits, wanted, strlen(wanted)) == 0;
}
