/*
 * NCCL calls its profiler hooks whether or not a plugin is loaded, and they test for one inside.
 * The proxy's hooks are probed where they are called: a call is emulated, has its arguments in
 * their registers, and can be left out if it is one that repeats while the proxy waits.
 *
 * Before the profiler there is one hook, which is empty and is called for each raw step. An op's
 * start and stop are then taken where the proxy sets its batch's state, which it does once.
 *
 * Names are mangled, which also pins the parameters that the probes read.
 */
#include "libs/nccl/sites.h"

#include <string.h>

#include "libs/nccl/kin.h"
#include "libs/nccl/wrappers.h"
#include "target/machine.h"
#include "util/pretend.h"

#define START_TASKS "_Z27ncclProfilerStartTaskEventsP14ncclKernelPlan"
#define PREPARE "_Z17ncclLaunchPrepareP8ncclComm"
#define ADD_BALANCED "_ZL16addCBDCollToPlanP8ncclCommP14ncclKernelPlaniP8ncclInfoPi"
#define ADD_TUNED "_ZL18addTunedCollToPlanP8ncclCommP14ncclKernelPlaniP8ncclInfoPi"
#define ADD_COLLNET "_ZL20addCollnetCollToPlanP8ncclCommP14ncclKernelPlaniP8ncclInfoPi"
#define AFTER_LAUNCH "_Z28ncclLaunchKernelAfter_NoCudaP8ncclCommP14ncclKernelPlan"

/* These are the beginnings of names. */
#define SEND_LOOP "_ZL17sendProxyProgressP"
#define RECV_LOOP "_ZL17recvProxyProgressP"
#define MAIN_LOOP "_Z17ncclProxyProgressP"
#define GET_POSTED "_ZL21ncclProxyGetPostedOpsP"
#define START_SEND "_Z33ncclProfilerStartSendProxyOpEventiP13ncclProxyArgs"
#define START_RECV "_Z33ncclProfilerStartRecvProxyOpEventiP13ncclProxyArgs"
#define OP_STATE "_Z35ncclProfilerRecordProxyOpEventStateiP13ncclProxyArgs24"
#define OP_STOP "_Z28ncclProfilerStopProxyOpEventiP13ncclProxyArgs"
#define STEP_STATE "_Z37ncclProfilerRecordProxyStepEventStateiP13ncclProxyArgsi"
#define STEP_STOP "_Z30ncclProfilerStopProxyStepEventiP13ncclProxyArgsi"
#define CONTROL_STATE "_Z37ncclProfilerRecordProxyCtrlEventStateP"
#define RANGE_STATE "_Z38ncclProfilerRecordProxyStepEventStatesiP13ncclProxyArgsmm"
#define RANGE_STOP "_Z31ncclProfilerStopProxyStepEventsiP13ncclProxyArgsmm"
#define RECORD "_Z19ncclProfilingRecordP13ncclProxyArgsiii"

#define ADD_DESTRUCTOR "_Z26ncclCudaGraphAddDestructor13ncclCudaGraphPFvPvES0_"
#define KERNEL_LOOP "_ZL21profilerProxyProgressP"
#define KERNEL_START "_Z30ncclProfilerStartKernelChEventP13ncclProxyArgsim"
#define KERNEL_STOP "_Z29ncclProfilerStopKernelChEventP13ncclProxyArgsim"
#define KERNEL_THREAD "_ZL22ncclProfilerThreadFuncPv"

#define SENDS NCCL_SITE_SENDS

/* Bits for the forms that the hooks have had. */
enum { EARLY = 1, RANGES = 2, STEPS = 4, PROFILER = RANGES | STEPS };

static const struct hook {
	uint8_t forms, detail, kind;
	const char *callers[2];
	const char *names[2]; /* the first that exists; from 2.27 an op starts with a state */

	/* For a hook that reports a state: the argument, and the states that must be found. */
	unsigned state_argument;
	enum nccl_constant first_state, last_state;
} hooks[] = {
	/* clang-format off */
	{ PROFILER, DETAIL_PROXY, NCCL_SITE_OP_START | SENDS, { SEND_LOOP },
	  .names = { START_SEND, OP_STATE } },
	{ PROFILER, DETAIL_PROXY, NCCL_SITE_OP_START, { RECV_LOOP },
	  .names = { START_RECV, OP_STATE } },
	{ PROFILER, DETAIL_PROXY, NCCL_SITE_OP_STOP | SENDS, { SEND_LOOP }, .names = { OP_STOP } },
	{ PROFILER, DETAIL_PROXY, NCCL_SITE_OP_STOP, { RECV_LOOP }, .names = { OP_STOP } },
	{ PROFILER, DETAIL_STEP, NCCL_SITE_STEP_STOP | SENDS, { SEND_LOOP },
	  .names = { STEP_STOP, RANGE_STOP } },
	{ PROFILER, DETAIL_STEP, NCCL_SITE_STEP_STOP, { RECV_LOOP },
	  .names = { STEP_STOP, RANGE_STOP } },
	{ PROFILER, DETAIL_STEP, NCCL_SITE_CONTROL, { MAIN_LOOP, GET_POSTED }, { CONTROL_STATE },
	  2, NCCL_IDLE, NCCL_APPEND_END },

	{ STEPS, DETAIL_STEP, NCCL_SITE_STEP_STATE | SENDS, { SEND_LOOP }, { STEP_STATE },
	  3, NCCL_SEND_GPU_WAIT, NCCL_SEND_WAIT },
	{ STEPS, DETAIL_STEP, NCCL_SITE_STEP_STATE, { RECV_LOOP }, { STEP_STATE },
	  3, NCCL_RECV_WAIT, NCCL_RECV_GPU_WAIT },

	{ RANGES, DETAIL_STEP, NCCL_SITE_STEP_STATE | SENDS, { SEND_LOOP }, { RANGE_STATE },
	  4, NCCL_SEND_GPU_WAIT, NCCL_SEND_WAIT },
	{ RANGES, DETAIL_STEP, NCCL_SITE_STEP_STATE, { RECV_LOOP }, { RANGE_STATE },
	  4, NCCL_RECV_WAIT, NCCL_RECV_GPU_WAIT },

	{ EARLY, DETAIL_STEP, NCCL_SITE_STEP_STATE | SENDS, { SEND_LOOP }, { RECORD },
	  3, NCCL_SEND_GPU_WAIT, NCCL_SEND_WAIT },
	{ EARLY, DETAIL_STEP, NCCL_SITE_STEP_STATE, { RECV_LOOP }, { RECORD },
	  3, NCCL_RECV_WAIT, NCCL_RECV_GPU_WAIT },
	{ EARLY, DETAIL_STEP, NCCL_SITE_STEP_STOP | SENDS, { SEND_LOOP }, { RECORD },
	  3, NCCL_STEP_END, NCCL_STEP_END },
	{ EARLY, DETAIL_STEP, NCCL_SITE_STEP_STOP, { RECV_LOOP }, { RECORD },
	  3, NCCL_STEP_END, NCCL_STEP_END },
	{ EARLY, DETAIL_STEP, NCCL_SITE_CONTROL, { MAIN_LOOP, GET_POSTED }, { RECORD },
	  3, NCCL_IDLE, NCCL_APPEND_END },
	/* clang-format on */
};

static bool add_entry(const struct binary *binary, const char *name, uint8_t kind,
		      struct nccl_build *build)
{
	struct symbol function;

	return binary_find_symbol(binary, name, &function) &&
	       build_add_site(&build->base, binary, machine_entry_site(&function), kind,
			      DETAIL_COLL);
}

/* The way to the program's frame starts from this function's return address. */
static bool add_enqueue(const struct binary *binary, struct nccl_build *build)
{
	struct symbol function;

	return binary_find_symbol(binary, NCCL_ENQUEUE_FUNCTION, &function) &&
	       build_add_site(&build->base, binary, machine_entry_site_with_stack(&function),
			      NCCL_SITE_CALL, DETAIL_COLL);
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
		usable = usable && build_add_site(&build->base, binary, call->address, hook->kind,
						  hook->detail);
	}
	free(calls.items);
	return usable && (!hook->state_argument || found == wanted);
}

static bool add_batch_stores(const struct binary *binary, const struct symbol *loop, uint8_t sends,
			     struct nccl_build *build)
{
	const uint32_t *constants = build->abi.constants;
	store_site_list stores = { 0 };
	bool usable = machine_list_stores(loop, build->abi.layout.args_state, &stores);
	size_t starts = 0, stops = 0;

	vector_for_each(&stores, store) {
		bool stop = store->value == constants[NCCL_BATCH_OVER];
		uint8_t kind = stop ? NCCL_SITE_BATCH_STOP : NCCL_SITE_BATCH_START;

		stops += stop;
		starts += store->value == constants[NCCL_BATCH_RUNS];
		usable = usable && build_add_site(&build->base, binary, store->address,
						  kind | store->base << NCCL_SITE_SHIFT | sends,
						  DETAIL_PROXY);
	}
	free(stores.items);
	return usable && starts && stops && starts + stops == stores.count;
}

/* CollNet has loops of the same names, but only the network's call the hook. */
static bool add_batches(const struct binary *binary, const char *name, uint8_t sends,
			struct nccl_build *build)
{
	symbol_list loops = { 0 };
	struct symbol hook;
	size_t tried = 0, added = 0;

	if (!binary_find_symbol(binary, RECORD, &hook))
		return false;
	binary_list_symbols(binary, name, &loops);
	vector_for_each(&loops, loop) {
		call_site_list calls = { 0 };

		if (machine_list_calls(loop, hook.address, 0, &calls) && calls.count) {
			tried++;
			added += add_batch_stores(binary, loop, sends, build);
		}
		free(calls.items);
	}
	free(loops.items);
	return tried == 1 && added == 1;
}

/* A plan's own list of tasks came with the profiler, so they are caught on their way into it. */
static bool add_early_launch(const struct binary *binary, struct nccl_build *build)
{
	struct symbol launch, blocking;

	if (!binary_find_symbol(binary, AFTER_LAUNCH, &launch) ||
	    !binary_find_symbol(binary, "ncclCudaLaunchBlocking", &blocking) ||
	    !add_entry(binary, AFTER_LAUNCH, NCCL_SITE_PLAN, build))
		return false;
	build->abi.layout.launch_blocking = blocking.address - machine_entry_site(&launch);
	if (build->abi.layout.comm_colls != NCCL_ABSENT)
		return add_entry(binary, PREPARE, NCCL_SITE_STAGE_ALL, build);
	/* 2.20 and 2.21 reorder their collectives while they fill the plans. */
	return add_entry(binary, ADD_BALANCED, NCCL_SITE_STAGE_ONE, build) &&
	       add_entry(binary, ADD_TUNED, NCCL_SITE_STAGE_ONE, build) &&
	       add_entry(binary, ADD_COLLNET, NCCL_SITE_STAGE_ONE, build);
}

/* This runs only for plans that go into a CUDA graph. */
static void add_capture(const struct binary *binary, struct nccl_build *build)
{
	const struct hook hook = {
		PROFILER, DETAIL_COLL, NCCL_SITE_CAPTURE, { PREPARE }, .names = { ADD_DESTRUCTOR }
	};
	size_t before = build->base.site_count;

	if (!add_hook(binary, &hook, build))
		build->base.site_count = before;
}

static bool has_fields(const uint32_t *offsets, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (offsets[i] == NCCL_ABSENT)
			return false;
	return true;
}

#define HAS_FIELDS(...) \
	has_fields((uint32_t[]){ __VA_ARGS__ }, ARRAY_SIZE(((uint32_t[]){ __VA_ARGS__ })))

static bool add_proxys_kernels(const struct binary *binary, struct nccl_build *build)
{
	const struct nccl_layout *at = &build->abi.layout;
	const struct hook start = { PROFILER,
				    DETAIL_PROXY,
				    NCCL_SITE_KERNEL_START,
				    { KERNEL_LOOP },
				    .names = { KERNEL_START } };
	const struct hook stop = { PROFILER,
				   DETAIL_PROXY,
				   NCCL_SITE_KERNEL_STOP,
				   { KERNEL_LOOP },
				   .names = { KERNEL_STOP } };

	return HAS_FIELDS(at->sub_starts, at->sub_ends, at->sub_base, at->kernel_pattern) &&
	       add_hook(binary, &start, build) && add_hook(binary, &stop, build);
}

static bool add_flag_store(const struct binary *binary, const struct symbol *loop, uint32_t offset,
			   uint8_t kind, struct nccl_build *build)
{
	store_site_list stores = { 0 };
	bool usable = machine_list_stores(loop, offset, &stores) && stores.count;

	vector_for_each(&stores, store)
		usable = usable && store->value == true &&
			 build_add_site(&build->base, binary, store->address,
					kind | store->base << NCCL_SITE_SHIFT, DETAIL_PROXY);
	free(stores.items);
	return usable;
}

/* The hooks are inlined in this thread, but it sets a flag once after each. */
static bool add_threads_kernels(const struct binary *binary, struct nccl_build *build)
{
	const struct nccl_layout *at = &build->abi.layout;
	struct symbol loop;

	return HAS_FIELDS(at->coll_first_channel, at->coll_last_channel, at->p2p_channel_mask,
			  at->p2p_pair, at->plan_symmetric, at->comm_starts, at->comm_work_counters,
			  at->work_channel, at->work_counter, at->work_has_started,
			  at->work_has_ended, at->work_starts, at->work_ends) &&
	       binary_find_symbol(binary, KERNEL_THREAD, &loop) &&
	       add_flag_store(binary, &loop, at->work_has_started, NCCL_SITE_KERNEL_START, build) &&
	       add_flag_store(binary, &loop, at->work_has_ended, NCCL_SITE_KERNEL_STOP, build);
}

/* These sites are passed only if a plugin has asked for the kernels' timestamps. */
static void add_kernels(const struct binary *binary, struct nccl_build *build)
{
	struct nccl_layout *at = &build->abi.layout;
	size_t before = build->base.site_count;

	at->kernel_pattern = build->abi.constants[NCCL_PATTERN_PROFILER];
	at->kernel_hooks = !HAS_FIELDS(at->coll_events, at->p2p_events) ? NCCL_NO_KERNELS
			   : add_proxys_kernels(binary, build)		? NCCL_KERNELS_BY_PROXY
			   : add_threads_kernels(binary, build)		? NCCL_KERNELS_BY_THREAD
									: NCCL_NO_KERNELS;
	if (!at->kernel_hooks)
		build->base.site_count = before;
}

static bool add_detail(const struct binary *binary, enum detail detail, struct nccl_build *build)
{
	unsigned form = build->version < NCCL_SINCE_PROFILER	   ? EARLY
			: build->version < NCCL_SINCE_SINGLE_STEPS ? RANGES
								   : STEPS;

	if (detail == DETAIL_COLL)
		return add_enqueue(binary, build) &&
		       (form == EARLY ? add_early_launch(binary, build)
				      : add_entry(binary, START_TASKS, NCCL_SITE_PLAN, build));
	if (detail == DETAIL_PROXY && form == EARLY)
		return add_batches(binary, SEND_LOOP, SENDS, build) &&
		       add_batches(binary, RECV_LOOP, 0, build);
	for (const struct hook *hook = hooks; hook < hooks + ARRAY_SIZE(hooks); hook++)
		if (hook->forms & form && hook->detail == detail && !add_hook(binary, hook, build))
			return false;
	return true;
}

bool nccl_find_sites(const struct binary *binary, enum detail detail, struct nccl_build *build)
{
	nccl_find_wrappers(binary, build);
	for (enum detail next = DETAIL_COLL; next <= detail; next++) {
		size_t before = build->base.site_count;

		if (!add_detail(binary, next, build)) {
			build->base.site_count = before;
			return next > DETAIL_COLL;
		}
		build->base.detail = next;
		if (next == DETAIL_COLL && build->version >= NCCL_SINCE_PROFILER)
			add_capture(binary, build);
		/* AMD's timer does not count nanoseconds. */
		if (next == DETAIL_PROXY && nccl_kin_of(binary) == KIN_NCCL)
			add_kernels(binary, build);
	}
	return true;
}
