/* Copies of a trace's call sites, by their process and id. */
#ifndef MODEL_SITE_TABLE_H
#define MODEL_SITE_TABLE_H

#include "model/trace.h"
#include "util/table.h"

struct table site_table_new(void);

/* The first site with an id is the one that is kept. */
void site_table_add(struct table *sites, const struct trace_site *site);

/* Or NULL. */
const struct trace_site *site_table_get(const struct table *sites, uint64_t process, uint64_t id);

void site_table_free(struct table *sites);

#endif
