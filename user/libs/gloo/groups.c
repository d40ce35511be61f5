#include "libs/gloo/groups.h"

#include <string.h>

#include "libs/gloo/options.h"
#include "util/base.h"
#include "util/text.h"

/* Beyond this, groups are announced again. */
enum { MOST_GROUPS = 1 << 16 };

static size_t prefix_length(const struct gloo_group *group, size_t level)
{
	return strnlen(group->prefixes[level], GLOO_PREFIX_BYTES - 1);
}

/* PyTorch 2 puts a prefix for the device inside the one that names the group. */
static size_t level_of_name(const struct gloo_group *group)
{
	static const char *const devices[] = { "cpu/", "cuda/", "xpu/" };

	for (size_t i = 0; group->prefix_count > 1 && i < ARRAY_SIZE(devices); i++)
		if (strncmp(group->prefixes[0], devices[i], GLOO_PREFIX_BYTES) == 0)
			return 1;
	return 0;
}

static uint64_t identify(const struct gloo_group *group, uint64_t job)
{
	uint64_t hash = hash_more(hash_more(0, job), group->member.nranks);

	for (size_t level = 0; level < group->prefix_count; level++) {
		size_t length = prefix_length(group, level);

		hash = hash_more(hash, length);
		for (size_t i = 0; i < length; i++)
			hash = hash_more(hash, (unsigned char)group->prefixes[level][i]);
	}
	return hash;
}

static void announce(const struct source *source, const struct gloo_group *group,
		     const struct span *span)
{
	size_t level = level_of_name(group), length = prefix_length(group, level);
	const char *name = group->prefixes[level];
	struct trace_comm comm = {
		.time_ns = span->start_ns,
		.comm = span->numbers[SPAN_COMM],
		.rank = group->member.rank,
		.nranks = group->member.nranks,
		.device = UNKNOWN,
	};

	text_copy(comm.name, sizeof(comm.name), name, length - (length && name[length - 1] == '/'));
	source_deliver_comm(source, comm);
}

void gloo_join_group(struct table *announced, const struct source *source,
		     const struct gloo_group *group, struct span *span)
{
	if (!group->prefix_count || group->prefix_count > GLOO_PREFIXES ||
	    !gloo_is_member(group->member))
		return;
	span_set(span, SPAN_RANK, group->member.rank);
	span_set(span, SPAN_NRANKS, group->member.nranks);
	/* A name that was cut short may be the start of another group's too. */
	if (prefix_length(group, level_of_name(group)) == GLOO_PREFIX_BYTES - 1)
		return;

	uint64_t comm = identify(group, source->commons->job);
	uint64_t membership = hash_more(comm, group->member.rank);

	span_set(span, SPAN_COMM, comm);
	if (table_get(announced, &membership))
		return;
	if (announced->count == MOST_GROUPS)
		table_clear(announced, NULL);
	table_put(announced, &membership, announced);
	announce(source, group, span);
}
