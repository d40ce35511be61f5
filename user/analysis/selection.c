#include "analysis/selection.h"

#include <string.h>

#include "util/text.h"

bool selection_has_span(const struct selection *selection, const struct span *span)
{
	return span->start_ns >= selection->from_ns && span->start_ns < selection->until_ns;
}

bool selection_has_comm(const struct selection *selection, uint64_t comm, const char *members)
{
	uint64_t wanted;

	if (!selection->comm)
		return true;
	if (text_to_hex(selection->comm, &wanted))
		return comm == wanted;
	return members && strcmp(members, selection->comm) == 0;
}
