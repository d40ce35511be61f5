#include "libs/mscclpp/functions.h"

#include "util/base.h"

#define SHIM(comm) \
	NULL, \
	{ \
		MSCCLPP_SHIM, comm \
	}
#define ALGORITHM(class, form) \
	MSCCLPP_NAMESPACE class "7executeESt10shared_ptrINS_12CommunicatorEEPKvPvmmNS_8DataTypeE", \
	{ \
		form, 2 \
	}
#define BOOTSTRAP(member) \
	MSCCLPP_NAMESPACE "12TcpBootstrap" member, \
	{ \
		MSCCLPP_BOOTSTRAP, 1 \
	}

/* ncclBcast calls ncclBroadcast. Fifo::poll and the flushes' progress spin, so have no probe. */
/* clang-format off */
const struct mscclpp_function mscclpp_functions[] = {
	{ "ncclAllReduce",     SHIM(6), SPAN_COLL, "allreduce",     .size = 3, .dtype = 4 },
	{ "ncclAllGather",     SHIM(5), SPAN_COLL, "allgather",     .size = 3, .dtype = 4 },
	{ "ncclReduceScatter", SHIM(6), SPAN_COLL, "reducescatter", .size = 3, .dtype = 4 },
	{ "ncclBroadcast",     SHIM(6), SPAN_COLL, "broadcast", .size = 3, .dtype = 4, .root = 5 },
	{ "ncclReduce",        SHIM(7), SPAN_COLL, "reduce",    .size = 3, .dtype = 4, .root = 6 },
	{ "ncclAllToAll",      SHIM(5), SPAN_COLL, "alltoall",  .size = 3, .dtype = 4 },
	{ "ncclAllToAllv",     SHIM(8), SPAN_COLL, "alltoall",  .dtype = 7 },
	{ "ncclSend",          SHIM(5), SPAN_P2P,  "send",      .size = 2, .dtype = 3, .peer = 4 },
	{ "ncclRecv",          SHIM(5), SPAN_P2P,  "recv",      .size = 2, .dtype = 3, .peer = 4 },

	{ "NativeAlgorithm::execute", ALGORITHM("15NativeAlgorithm", MSCCLPP_NATIVE_ALGORITHM),
	  SPAN_COLL, .size = 5, .dtype = 7 },
	{ "DslAlgorithm::execute", ALGORITHM("12DslAlgorithm", MSCCLPP_DSL_ALGORITHM),
	  SPAN_COLL, .size = 5, .dtype = 7 },
	{ "Executor::execute",
	  MSCCLPP_NAMESPACE "8Executor7executeEiPvS1_mmNS_8DataTypeERKNS_13ExecutionPlanE",
	  { MSCCLPP_EXECUTOR, 1 }, SPAN_COLL, .size = 5, .dtype = 7, .rank = 2 },

	{ "TcpBootstrap::initialize", BOOTSTRAP("10initializeESt5array"), SPAN_INIT, .op = NULL },
	{ "TcpBootstrap::initialize", BOOTSTRAP("10initializeERK"),       SPAN_INIT, .op = NULL },
	{ "TcpBootstrap::barrier",    BOOTSTRAP("7barrierEv"),     SPAN_COLL, .op = "barrier" },
	{ "TcpBootstrap::allGather",  BOOTSTRAP("9allGatherEPvi"), SPAN_COLL, "allgather",
	  .size = 3 },
	{ "TcpBootstrap::broadcast",  BOOTSTRAP("9broadcastEPvii"), SPAN_COLL, "broadcast",
	  .size = 3, .root = 4 },
	{ "TcpBootstrap::send",       BOOTSTRAP("4sendEPviii"), SPAN_P2P, "send",
	  .size = 3, .peer = 4, .tag = 5 },
	{ "TcpBootstrap::recv",       BOOTSTRAP("4recvEPviii"), SPAN_P2P, "recv",
	  .size = 3, .peer = 4, .tag = 5 },

	{ "ProxyService::handleTrigger",
	  MSCCLPP_NAMESPACE "12ProxyService13handleTriggerENS_12ProxyTriggerE",
	  { MSCCLPP_TRIGGER, 0 }, SPAN_RMA, .op = NULL },
};
/* clang-format on */

const size_t mscclpp_function_count = ARRAY_SIZE(mscclpp_functions);

_Static_assert(ARRAY_SIZE(mscclpp_functions) <= MSCCLPP_MOST_FUNCTIONS, "the layout has room");
