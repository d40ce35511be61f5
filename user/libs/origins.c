#include "libs/origins.h"

struct origins origins_new(void)
{
	return (struct origins){ .by_address = TABLE_OF(uint64_t) };
}

int64_t origins_find(const struct origins *origins, uint64_t address)
{
	const struct origin *origin = table_get(&origins->by_address, &address);

	return origin ? origin->id : 0;
}

int64_t origins_add(struct origins *origins, struct origin origin)
{
	origins->overflowed = origins->count == MOST_ORIGINS;
	if (origins->overflowed)
		return 0;
	origin.id = ++origins->count;
	*(struct origin *)table_obtain(&origins->by_address, &origin.address, sizeof(origin)) =
		origin;
	vector_push(&origins->unclaimed, origin);
	return origin.id;
}

void origins_forget(struct origins *origins, uint64_t start, uint64_t end)
{
	VECTOR(uint64_t) within = { 0 };
	const struct origin *origin;

	table_for_each(&origins->by_address, origin)
		if (start < origin->address && origin->address <= end)
			vector_push(&within, origin->address);
	vector_for_each(&within, address)
		free(table_take(&origins->by_address, address));
	free(within.items);
}

void origins_free(struct origins *origins)
{
	table_clear(&origins->by_address, free);
	free(origins->unclaimed.items);
}
