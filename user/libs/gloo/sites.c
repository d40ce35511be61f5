#include "libs/gloo/sites.h"

#include "gloo_records.h"
#include "libs/gloo/symbols.h"
#include "target/machine.h"

/* A name goes as far as the arguments that are read, since later ones come and go. */
#define GROUP "_ZN4c10d16ProcessGroupGloo"
#define ENQUEUE GROUP "7enqueueEN3c1013intrusive_ptr"
#define EXECUTE GROUP "9AsyncWork7executeE"
#define FINISH GROUP "9AsyncWork14finishWorkGlooE"
#define TENSORS "ERSt6vectorIN2at6TensorESaIS3_EE"
#define TENSOR_AND_BUFFER "C1ERN2at6TensorESt10unique_ptrIN4gloo9transport13UnboundBuffer"
#define EXCEPTION "ENSt15__exception_ptr13exception_ptrE"

struct entry {
	enum gloo_site site;
	const char *prefix;
};

static const struct entry work_entries[] = {
	{ GLOO_ENQUEUE, ENQUEUE },
	{ GLOO_EXECUTE, EXECUTE },
	{ GLOO_FINISH, FINISH },
	{ GLOO_FINISH_FAILED, GROUP "9AsyncWork19finishWorkGlooErrorE" },
};

static const struct entry request_entries[] = {
	{ GLOO_SEND, GROUP "4send" TENSORS "ii" },
	{ GLOO_RECV, GROUP "4recv" TENSORS "ii" },
	{ GLOO_RECV_ANY, GROUP "13recvAnysource" TENSORS "i" },
	{ GLOO_POSTED, GROUP "8SendWork" TENSOR_AND_BUFFER },
	{ GLOO_POSTED, GROUP "8RecvWork" TENSOR_AND_BUFFER },
};

bool gloo_has_process_group(const symbol_list *symbols)
{
	return gloo_find(symbols, ENQUEUE);
}

static bool add_entries(struct build *build, const struct binary *binary,
			const symbol_list *symbols, const struct entry *entries, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!gloo_find(symbols, entries[i].prefix))
			return false;
	for (size_t i = 0; i < count; i++)
		build_add_site(build, binary,
			       machine_entry_site(gloo_find(symbols, entries[i].prefix)),
			       entries[i].site, DETAIL_COLL);
	return true;
}

/* Appends where one function calls the other. Returns false if it does not. */
static bool list_calls(const struct binary *binary, const symbol_list *symbols,
		       const char *caller_name, const char *callee_name, address_list *calls)
{
	const struct symbol *caller = gloo_find(symbols, caller_name);
	const struct symbol *callee = gloo_find(symbols, callee_name);
	size_t before = calls->count;

	if (caller && callee)
		machine_list_linked_calls(binary, caller, callee->address, calls);
	return calls->count > before;
}

bool gloo_add_work_sites(struct build *build, const struct binary *binary,
			 const symbol_list *symbols)
{
	address_list calls = { 0 };
	/* A function that was inlined keeps its symbol, but a probe there would never fire. */
	bool called = list_calls(binary, symbols, GROUP "7runLoopE", EXECUTE, &calls) &&
		      list_calls(binary, symbols, EXECUTE, FINISH, &calls);

	free(calls.items);
	return called &&
	       add_entries(build, binary, symbols, work_entries, ARRAY_SIZE(work_entries));
}

/* Every collective calls Work::finish() too, so the probe goes on this one call of it. */
static bool list_ends(const struct binary *binary, const symbol_list *symbols, const char *wait,
		      address_list *ends)
{
	return list_calls(binary, symbols, wait, "_ZN4c10d4Work6finish" EXCEPTION, ends) ||
	       list_calls(binary, symbols, wait, "_ZN4c10d4Work14finishAndThrow" EXCEPTION, ends);
}

bool gloo_add_request_sites(struct build *build, const struct binary *binary,
			    const symbol_list *symbols)
{
	address_list ends = { 0 };
	bool found =
		list_ends(binary, symbols, GROUP "8SendWork4waitE", &ends) &&
		list_ends(binary, symbols, GROUP "8RecvWork4waitE", &ends) &&
		add_entries(build, binary, symbols, request_entries, ARRAY_SIZE(request_entries));

	for (size_t i = 0; found && i < ends.count; i++)
		build_add_site(build, binary, ends.items[i], GLOO_WAITED, DETAIL_COLL);
	free(ends.items);
	return found;
}
