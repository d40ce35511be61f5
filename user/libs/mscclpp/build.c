#include "libs/mscclpp/build.h"

#include <stdio.h>
#include <string.h>

#include "libs/frames.h"
#include "libs/mscclpp/functions.h"
#include "libs/nccl/kin.h"
#include "target/machine.h"

/* An object's pointer is to the first function, past the offset to the top and the type. */
enum { VTABLE_HEADER_BYTES = 16, IMPL_POINTER_AT = 8 };

/* A clone or a piece, with a dot in its name, may take other arguments. */
static const struct symbol *find_member(const symbol_list *symbols, const char *start)
{
	vector_for_each(symbols, symbol)
		if (strncmp(symbol->name, start, strlen(start)) == 0 &&
		    !strchr(symbol->name, '.') && symbol->bytes && symbol->size)
			return symbol;
	return NULL;
}

/* A program that only uses MSCCL++ has symbols in its namespace too, from the headers. */
bool mscclpp_is_in(const struct binary *binary)
{
	symbol_list symbols = { 0 };
	bool found = false;

	binary_list_symbols(binary, MSCCLPP_NAMESPACE, &symbols);
	for (size_t i = 0; i < mscclpp_function_count; i++)
		found |= mscclpp_functions[i].symbol &&
			 find_member(&symbols, mscclpp_functions[i].symbol);
	free(symbols.items);
	return found || nccl_kin_of(binary) == KIN_MSCCLPP;
}

static bool follow_getter(const struct binary *binary, const char *name, struct way *way)
{
	struct symbol getter;

	return binary_find_symbol(binary, name, &getter) &&
	       machine_follow_getter(binary, &getter,
				     (struct getter_call){ .returns_result = true }, way) &&
	       !way->in_file;
}

/* Optimised, the public getter shows the whole way. Otherwise it calls the Impl's own. */
static bool find_in_impl(const struct binary *binary, const char *getter, const char *impl_getter,
			 uint32_t *offset)
{
	struct way way;

	if (follow_getter(binary, getter, &way)
		    ? way.steps != 2 || way.offsets[0] != IMPL_POINTER_AT
		    : !follow_getter(binary, impl_getter, &way) || way.steps != 1)
		return false;
	*offset = way.offsets[way.steps - 1];
	return (uint64_t)way.offsets[way.steps - 1] <= MSCCLPP_STATE_BYTES - sizeof(int32_t);
}

static void find_data(const struct binary *binary, struct mscclpp_build *build)
{
	struct mscclpp_bootstrap_layout *at = &build->bootstrap;
	uint64_t shift = binary_code_shift(binary);
	struct symbol symbol;

	if (binary_find_symbol(binary, "mscclppLastError", &symbol))
		build->last_error = symbol.address - shift;
	if (!binary_find_symbol(binary, "_ZTVN7mscclpp12TcpBootstrapE", &symbol))
		return;
	if (find_in_impl(binary, "_ZNK7mscclpp12TcpBootstrap7getRankEv",
			 "_ZN7mscclpp12TcpBootstrap4Impl7getRankEv", &at->rank) &&
	    find_in_impl(binary, "_ZNK7mscclpp12TcpBootstrap9getNranksEv",
			 "_ZN7mscclpp12TcpBootstrap4Impl9getNranksEv", &at->nranks))
		at->vtable = symbol.address + VTABLE_HEADER_BYTES - shift;
	else
		strcpy(build->base.limitation, "has an unfamiliar TcpBootstrap, so its spans have "
					       "no communicator; use a newer commbpf");
}

static bool find_in_shim(const struct binary *binary, const struct mscclpp_build *build,
			 const char *name, struct symbol *symbol)
{
	char whole[64];

	snprintf(whole, sizeof(whole), "%s%s", build->is_within_rccl ? BUILT_IN_SHIM_PREFIX : "",
		 name);
	return binary_find_symbol(binary, whole, symbol) && symbol->bytes && symbol->size;
}

static bool add_function(const struct binary *binary, struct symbol symbol, size_t number,
			 enum detail detail, struct build *build)
{
	const struct mscclpp_function *function = &mscclpp_functions[number];
	size_t said = strlen(build->untimed);

	/* There can be a great many triggers, so their exits are done without. */
	if (function->signature.form == MSCCLPP_TRIGGER)
		return detail < DETAIL_PROXY ||
		       build_add_site(build, binary, machine_entry_site(&symbol),
				      FRAME_SITE(number, FRAME_ENTRY), DETAIL_PROXY);
	symbol.name = function->name;
	if (function->signature.form == MSCCLPP_BOOTSTRAP)
		landmarks_add(&build->landmarks, binary, &symbol, function->name, number);

	bool added = frames_add_function(build, binary, &symbol, number, DETAIL_COLL);

	/* The shim leaves by a jump only to a real NCCL, whose own probes take over. */
	if (function->signature.form == MSCCLPP_SHIM)
		build->untimed[said] = '\0';
	return added;
}

static bool add_functions(const struct binary *binary, bool has_shim, enum detail detail,
			  struct mscclpp_build *build)
{
	symbol_list members = { 0 };
	bool added = true;

	binary_list_symbols(binary, MSCCLPP_NAMESPACE, &members);
	for (size_t number = 0; added && number < mscclpp_function_count; number++) {
		const struct mscclpp_function *function = &mscclpp_functions[number];
		const struct symbol *found = NULL;
		struct symbol exported;

		build->layout.signatures[number] = function->signature;
		if (function->symbol)
			found = find_member(&members, function->symbol);
		else if (has_shim && find_in_shim(binary, build, function->name, &exported))
			found = &exported;
		added = !found || add_function(binary, *found, number, detail, &build->base);
	}
	free(members.items);
	return added && build->base.site_count;
}

bool mscclpp_examine(const struct binary *binary, enum detail detail, struct build *base,
		     struct error *error)
{
	struct mscclpp_build *build = (struct mscclpp_build *)base;
	enum nccl_kin kin = nccl_kin_of(binary);
	bool has_shim = kin == KIN_MSCCLPP || kin == KIN_RCCL;
	struct symbol function;
	uint32_t version;

	build->is_within_rccl = kin == KIN_RCCL;
	if (!add_functions(binary, has_shim, detail, build))
		return fail(error, "the code of its MSCCL++ functions cannot be probed, so it is "
				   "probably damaged; install it again");
	if (has_shim && find_in_shim(binary, build, "ncclGetVersion", &function) &&
	    machine_stored_constant(&function, &version))
		snprintf(base->version, sizeof(base->version), "%u.%u.%u", version / 10000,
			 version / 100 % 100, version % 100);
	base->detail = detail;
	strcpy(base->basis, "code");
	strcpy(base->note, "MSCCL++'s collectives run on the GPU unseen, so they have no duration; "
			   "kernels that use its channels directly show only their proxy triggers");
	find_data(binary, build);
	return true;
}
