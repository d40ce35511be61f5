/* The least that commbpf takes for NCCL, MPI and MSCCL++: small enough to fuzz, and never run. */
#include "seed_types.h"

#define FUNCTION(name, symbol) \
	void name(long a, long b, long c, long d) __asm__(symbol); \
	__attribute__((noinline)) void name(long a, long b, long c, long d)

#define HOOK(name, symbol) \
	FUNCTION(name, symbol) \
	{ \
		sink = a + b + c + d; \
	}

static volatile long sink;

const char *ncclAlgoStr[] = { "Tree", "Ring" };
const char *ncclProtoStr[] = { "LL", "LL128", "Simple" };

void ncclGetVersion(int *version)
{
	*version = 22809;
}

HOOK(enqueue, "_Z16ncclEnqueueCheckP8ncclInfo")
HOOK(start_tasks, "_Z27ncclProfilerStartTaskEventsP14ncclKernelPlan")
HOOK(op_state, "_Z35ncclProfilerRecordProxyOpEventStateiP13ncclProxyArgs24ncclProfilerEventState_t")
HOOK(op_stop, "_Z28ncclProfilerStopProxyOpEventiP13ncclProxyArgs")
HOOK(step_state,
     "_Z37ncclProfilerRecordProxyStepEventStateiP13ncclProxyArgsi24ncclProfilerEventState_t")
HOOK(step_stop, "_Z30ncclProfilerStopProxyStepEventiP13ncclProxyArgsi")
HOOK(control, "_Z37ncclProfilerRecordProxyCtrlEventStatePvi24ncclProfilerEventState_t")

FUNCTION(send_loop, "_ZL17sendProxyProgressP14ncclProxyStateP13ncclProxyArgs")
{
	op_state(a, b, c, d);
	while (sink) {
		step_state(a, b, c, ncclProfilerProxyStepSendGPUWait);
		if (sink)
			step_state(a, b, c, ncclProfilerProxyStepSendPeerWait_v4);
		step_state(a, b, c, ncclProfilerProxyStepSendWait);
		step_stop(a, b, c, d);
	}
	op_stop(a, b, c, d);
}

FUNCTION(receive_loop, "_ZL17recvProxyProgressP14ncclProxyStateP13ncclProxyArgs")
{
	op_state(a, b, c, d);
	while (sink) {
		step_state(a, b, c, ncclProfilerProxyStepRecvWait);
		step_state(a, b, c, ncclProfilerProxyStepRecvFlushWait);
		step_state(a, b, c, ncclProfilerProxyStepRecvGPUWait);
		step_stop(a, b, c, d);
	}
	op_stop(a, b, c, d);
}

FUNCTION(get_posted, "_ZL21ncclProxyGetPostedOpsP14ncclProxyStatePi")
{
	control(a, c, ncclProfilerProxyCtrlSleep, d);
	control(a, c, ncclProfilerProxyCtrlWakeup, d);
	control(b, c, ncclProfilerProxyCtrlAppend, d);
	control(b, c, ncclProfilerProxyCtrlAppendEnd, d);
}

FUNCTION(main_loop, "_Z17ncclProxyProgressPv")
{
	while (sink) {
		control(a, c, ncclProfilerProxyCtrlIdle, d);
		control(b, c, ncclProfilerProxyCtrlActive, d);
	}
}

HOOK(barrier, "_ZN7mscclpp12TcpBootstrap7barrierEv")
HOOK(trigger, "_ZN7mscclpp12ProxyService13handleTriggerENS_12ProxyTriggerE")

const void *bootstrap_functions[4] __asm__("_ZTVN7mscclpp12TcpBootstrapE");

#define BOOTSTRAP_GETTER(name, symbol, index) \
	int name(int *const *bootstrap) __asm__(symbol); \
	int name(int *const *bootstrap) \
	{ \
		return bootstrap[1][index]; \
	}

BOOTSTRAP_GETTER(get_rank, "_ZNK7mscclpp12TcpBootstrap7getRankEv", 10)
BOOTSTRAP_GETTER(get_nranks, "_ZNK7mscclpp12TcpBootstrap9getNranksEv", 11)

struct comm {
	int rank, flags;
	struct comm *group;
} ompi_mpi_comm_world;

#define GETTER(name, member) \
	int name(const struct comm *comm, int *result) \
	{ \
		if (!comm) \
			return PMPI_Finalize(); \
		*result = comm->member; \
		return 0; \
	}

__attribute__((noinline)) int PMPI_Finalize(void)
{
	return sink != 0;
}

GETTER(PMPI_Comm_rank, rank)
GETTER(PMPI_Comm_size, group->rank)
GETTER(PMPI_Comm_test_inter, flags)
GETTER(PMPI_Type_size_x, flags)
GETTER(PMPI_Barrier, rank)
