#include "model/site_table.h"

#include <stdlib.h>
#include <string.h>

#include "util/base.h"

struct site_key {
	uint64_t process, id;
};

struct table site_table_new(void)
{
	return TABLE_OF(struct site_key);
}

void site_table_add(struct table *sites, const struct trace_site *site)
{
	struct site_key key = { site->process, site->id };

	if (table_get(sites, &key))
		return;

	struct trace_site *copy = table_obtain(sites, &key, sizeof(*copy));

	*copy = *site;
	copy->symbol = must(strdup(site->symbol));
	copy->file = must(strdup(site->file));
	copy->object = must(strdup(site->object));
}

const struct trace_site *site_table_get(const struct table *sites, uint64_t process, uint64_t id)
{
	return table_get(sites, &(struct site_key){ process, id });
}

static void release(void *value)
{
	struct trace_site *site = value;

	free((char *)site->symbol);
	free((char *)site->file);
	free((char *)site->object);
	free(site);
}

void site_table_free(struct table *sites)
{
	table_clear(sites, release);
}
