/* The arguments of a call to one of Gloo's collectives. */
#ifndef LIBS_GLOO_OPTIONS_H
#define LIBS_GLOO_OPTIONS_H

#include "libs/gloo/build.h"

/* A larger size is an address, read by mistake. */
#define GLOO_MOST_BYTES (INT64_C(1) << 46)

/* Each number is UNKNOWN unless the call's values fit together. */
struct gloo_arguments {
	struct gloo_member member;
	int64_t tag, root, bytes, count;
	const char *dtype; /* or NULL; it lasts as long as the build */
	bool summed;
};

struct gloo_arguments gloo_read_options(const struct gloo_build *build,
					const struct gloo_call_record *record);

static inline bool gloo_is_member(struct gloo_member member)
{
	return member.rank >= 0 && member.rank < member.nranks;
}

#endif
