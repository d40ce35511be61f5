#include "libs/gloo/build.h"

#include <stdio.h>

#include "libs/gloo/collectives.h"
#include "libs/gloo/live.h"
#include "libs/gloo/sites.h"
#include "libs/gloo/symbols.h"
#include "target/machine.h"

bool gloo_is_in(const struct binary *binary)
{
	symbol_list symbols = gloo_list_symbols(binary);
	bool found = gloo_has_process_group(&symbols);

	for (size_t i = 0; !found && i < GLOO_COLLECTIVES; i++)
		found = gloo_find(&symbols, gloo_signatures[i].symbol);
	free(symbols.items);
	return found;
}

static void limit(struct build *build, const char *what)
{
	if (!*build->limitation)
		snprintf(build->limitation, sizeof(build->limitation),
			 "is of an unknown build, so %s; try a newer commbpf", what);
}

static void examine_process_group(struct gloo_build *build, const struct binary *binary,
				  const symbol_list *symbols)
{
	struct build *base = &build->base;

	build->layout.old_strings = gloo_find(symbols, "_ZN4c10d11PrefixStoreC1ESs") != NULL;
	if (!gloo_add_work_sites(base, binary, symbols))
		limit(base, "its collectives have no group, sequence number or duration");
	if (!gloo_add_request_sites(base, binary, symbols))
		limit(base, "its sends and receives are left out");
	snprintf(base->note, sizeof(base->note),
		 "Gloo runs a reduce-scatter as allreduces, and its sends and receives last until "
		 "they are waited for");
}

/*
 * A collective starts by passing its tag to Slot::build(). Allreduce leaves that to functions
 * that have no symbols, so its options are known by the constant that follows the tag.
 */
static bool code_agrees(const struct symbol *function, enum gloo_collective collective)
{
	uint32_t tag_at;

	return collective == GLOO_ALLREDUCE || (machine_passed_member(function, 1, &tag_at) &&
						tag_at == gloo_signatures[collective].tag_at);
}

static void examine_collectives(struct gloo_build *build, const struct binary *binary,
				const symbol_list *symbols)
{
	/* Only a virtual destructor has this variant, and then a vtable comes before the rank. */
	build->layout.rank_at = gloo_find(symbols, "_ZN4gloo7ContextD0Ev") ? sizeof(void *) : 0;
	for (size_t i = 0; i < GLOO_COLLECTIVES; i++) {
		const struct symbol *function = gloo_find(symbols, gloo_signatures[i].symbol);

		/* A file that links Gloo statically has only those that it calls. */
		if (!function)
			continue;
		build_add_site(&build->base, binary, machine_entry_site(function), i, DETAIL_COLL);
		build->readable[i] = code_agrees(function, i);
		if (build->readable[i])
			build->layout.buffer_at[i] = gloo_signatures[i].buffer_at;
		else
			limit(&build->base, "some collectives have no size or sequence number");
	}
}

bool gloo_examine(const struct binary *binary, enum detail detail, struct build *base,
		  struct error *error)
{
	struct gloo_build *build = (struct gloo_build *)base;
	symbol_list symbols = gloo_list_symbols(binary);

	(void)detail;
	base->detail = DETAIL_COLL;
	snprintf(base->basis, sizeof(base->basis), "table");
	if (gloo_has_process_group(&symbols))
		examine_process_group(build, binary, &symbols);
	examine_collectives(build, binary, &symbols);
	gloo_add_landmarks(base, binary, &symbols);
	gloo_list_reductions(&build->reductions, binary, &symbols);
	free(symbols.items);
	return base->site_count ||
	       fail(error, "its Gloo process group is of an unknown build; try a newer commbpf");
}
