/* Gives each process group an identity that its members share. */
#ifndef LIBS_GLOO_GROUPS_H
#define LIBS_GLOO_GROUPS_H

#include "gloo_records.h"
#include "libs/source.h"

/* Sets the span's comm, rank and nranks where they are known. Announces a group once. */
void gloo_join_group(struct table *announced, const struct source *source,
		     const struct gloo_group *group, struct span *span);

#endif
