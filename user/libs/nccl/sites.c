/*
 * NCCL calls its profiler hooks whether or not a plugin is loaded, and they test for one inside.
 * The proxy's hooks are probed where they are called: a call is emulated, has its arguments in
 * their registers, and can be left out if it is one that repeats while the proxy waits.
 *
 * Names are mangled, which also pins the parameters that the probes read.
 */
#include "libs/nccl/sites.h"

#include <string.h>

#include "target/machine.h"
#include "util/pretend.h"

#define ENQUEUE "_Z16ncclEnqueueCheckP8ncclInfo"
#define START_TASKS "_Z27ncclProfilerStartTaskEventsP14ncclKernelPlan"

/* These are the beginnings of names. */
#define SEND_LOOP "_ZL17sendProxyProgressP"
#define RECV_LOOP "_ZL17recvProxyProgressP"
#define MAIN_LOOP "_Z17ncclProxyProgressP"
#define GET_POSTED "_ZL21ncclProxyGetPostedOpsP"
#define START_SEND "_Z33ncclProfilerStartSendProxyOpEventiP13ncclProxyArgs"
#define START_RECV "_Z33ncclProfilerStartRecvProxyOpEventiP13ncclProxyArgs"
#define OP_STATE "_Z35ncclProfilerRecordProxyOpEventStateiP13ncclProxyArgs24"
#define OP_STOP "_Z28ncclProfilerStopProxyOpEventiP13ncclProxyArgs"
#define STEP_STATE "_Z37ncclProfilerRecordProxyStepEventStateiP13ncclProxyArgsi24"
#define STEP_STOP "_Z30ncclProfilerStopProxyStepEventiP13ncclProxyArgsi"
#define CONTROL_STATE "_Z37ncclProfilerRecordProxyCtrlEventStateP"

#define SENDS NCCL_SITE_SENDS

static const struct hook {
	enum detail detail;
	uint8_t kind;
	const char *callers[2];
	const char *names[2]; /* the first that exists; from 2.27 an op starts with a state */

	/* For a hook that reports a state: the argument, and the states that must be found. */
	unsigned state_argument;
	enum nccl_constant first_state, last_state;
} hooks[] = {
	/* clang-format off */
	{ DETAIL_PROXY, NCCL_SITE_OP_START | SENDS,   { SEND_LOOP }, .names = { START_SEND, OP_STATE } },
	{ DETAIL_PROXY, NCCL_SITE_OP_START,           { RECV_LOOP }, .names = { START_RECV, OP_STATE } },
	{ DETAIL_PROXY, NCCL_SITE_OP_STOP | SENDS,    { SEND_LOOP }, .names = { OP_STOP } },
	{ DETAIL_PROXY, NCCL_SITE_OP_STOP,            { RECV_LOOP }, .names = { OP_STOP } },
	{ DETAIL_STEP,  NCCL_SITE_STEP_STOP | SENDS,  { SEND_LOOP }, .names = { STEP_STOP } },
	{ DETAIL_STEP,  NCCL_SITE_STEP_STOP,          { RECV_LOOP }, .names = { STEP_STOP } },
	{ DETAIL_STEP,  NCCL_SITE_STEP_STATE | SENDS, { SEND_LOOP }, { STEP_STATE },
	  3, NCCL_SEND_GPU_WAIT, NCCL_SEND_WAIT },
	{ DETAIL_STEP,  NCCL_SITE_STEP_STATE,         { RECV_LOOP }, { STEP_STATE },
	  3, NCCL_RECV_WAIT, NCCL_RECV_GPU_WAIT },
	{ DETAIL_STEP,  NCCL_SITE_CONTROL,            { MAIN_LOOP, GET_POSTED }, { CONTROL_STATE },
	  2, NCCL_IDLE, NCCL_APPEND_END },
	/* clang-format on */
};

static bool add_site(const struct binary *binary, uint64_t address, uint8_t kind,
		     enum detail detail, struct nccl_build *build)
{
	struct probe_site site = { .kind = kind, .detail = detail };

	if (build->base.site_count == MOST_SITES ||
	    !binary_file_offset(binary, address, &site.file_offset))
		return false;
	build->base.sites[build->base.site_count++] = site;
	return true;
}

static bool add_entry(const struct binary *binary, const char *name, uint8_t kind,
		      struct nccl_build *build)
{
	struct symbol function;

	return binary_find_symbol(binary, name, &function) &&
	       add_site(binary, machine_entry_site(&function), kind, DETAIL_COLL, build);
}

/* Returns 0 if the hook is missing. A clone, with a dot in its name, may take other arguments. */
static uint64_t find_hook(const struct binary *binary, const struct hook *hook)
{
	symbol_list symbols = { 0 };
	uint64_t address = 0;

	for (size_t i = 0; i < ARRAY_SIZE(hook->names) && hook->names[i] && !symbols.count; i++)
		binary_list_symbols(binary, hook->names[i], &symbols);
	vector_for_each(&symbols, symbol)
		if (!strchr(symbol->name, '.'))
			address = symbol->address;
	free(symbols.items);
	return address;
}

static bool list_calls(const struct binary *binary, const struct hook *hook, call_site_list *calls)
{
	uint64_t callee = find_hook(binary, hook);
	symbol_list callers = { 0 };
	bool usable = callee;

	for (size_t i = 0; i < ARRAY_SIZE(hook->callers) && hook->callers[i]; i++)
		binary_list_symbols(binary, hook->callers[i], &callers);
	vector_for_each(&callers, caller)
		usable = usable && machine_list_calls(caller, callee, hook->state_argument, calls);
	free(callers.items);
	return usable && calls->count;
}

static uint64_t state_bits(const struct nccl_build *build, enum nccl_constant first,
			   enum nccl_constant last)
{
	uint64_t bits = 0;

	for (enum nccl_constant state = first; state <= last; state++)
		if (build->abi.constants[state] != NCCL_ABSENT)
			bits |= UINT64_C(1) << build->abi.constants[state];
	return bits;
}

static bool add_hook(const struct binary *binary, const struct hook *hook, struct nccl_build *build)
{
	uint64_t wanted = state_bits(build, hook->first_state, hook->last_state), found = 0;
	call_site_list calls = { 0 };
	bool usable = list_calls(binary, hook, &calls);

	vector_for_each(&calls, call) {
		/* Other states may repeat without progress, as SendPeerWait does on InfiniBand. */
		if (hook->state_argument && call->values & ~wanted && !pretending("no-site-spins"))
			continue;
		found |= call->values & wanted;
		usable = usable && add_site(binary, call->address, hook->kind, hook->detail, build);
	}
	free(calls.items);
	return usable && (!hook->state_argument || found == wanted);
}

bool nccl_find_sites(const struct binary *binary, enum detail detail, struct nccl_build *build,
		     struct error *error)
{
	if (!add_entry(binary, ENQUEUE, NCCL_SITE_CALL, build) ||
	    !add_entry(binary, START_TASKS, NCCL_SITE_PLAN, build))
		return fail(error, "lacks the functions that commbpf probes; use a newer commbpf");
	for (const struct hook *hook = hooks; hook < hooks + ARRAY_SIZE(hooks); hook++)
		if (hook->detail <= detail && !add_hook(binary, hook, build))
			return fail(error, "has no safe place for the %s probes; use --detail %s",
				    detail_names[hook->detail], detail_names[hook->detail - 1]);
	return true;
}
