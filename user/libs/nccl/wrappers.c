#include "libs/nccl/wrappers.h"

#include <string.h>

#include "libs/nccl/names.h"
#include "target/machine.h"

/* From 2.32 a collective has a twin with one more argument. */
static bool is_public(const struct nccl_build *build, const char *name)
{
	for (enum nccl_constant func = NCCL_BROADCAST; func <= NCCL_WAIT_SIGNAL; func++) {
		const char *stem = nccl_function(build, build->abi.constants[func])->name;
		size_t length = strlen(stem);

		if (strncmp(name, stem, length) == 0 &&
		    (!name[length] || strcmp(name + length, "Config") == 0))
			return true;
	}
	return false;
}

static void list_calls(const struct binary *binary, const struct nccl_build *build,
		       address_list *calls)
{
	struct symbol enqueue, bcast, broadcast;
	symbol_list symbols = { 0 };

	if (!build->base.calls_only && binary_find_symbol(binary, NCCL_ENQUEUE_FUNCTION, &enqueue))
		binary_list_symbols(binary, "nccl", &symbols);
	vector_for_each(&symbols, symbol)
		if (is_public(build, symbol->name))
			machine_list_linked_calls(binary, symbol, enqueue.address, calls);
	free(symbols.items);
	if (binary_find_symbol(binary, "ncclBcast", &bcast) &&
	    binary_find_symbol(binary, "ncclBroadcast", &broadcast))
		machine_list_linked_calls(binary, &bcast, broadcast.address, calls);
}

void nccl_find_wrappers(const struct binary *binary, struct nccl_build *build)
{
	unwind_rule_list rules = { 0 };
	address_list calls = { 0 };

	list_calls(binary, build, &calls);
	machine_list_unwind_rules(binary, &calls, &rules);
	for (size_t i = 0; i < MIN(rules.count, NCCL_MOST_WRAPPERS); i++)
		build->abi.layout.wrappers[i] = rules.items[i];
	free(rules.items);
	free(calls.items);
}
