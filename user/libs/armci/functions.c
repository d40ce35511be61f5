#include "libs/armci/functions.h"

#include "util/base.h"

#define TRANSFER(function, kind, ...) \
	{ \
		.name = "ARMCI_" function, .category = SPAN_RMA, .op = (kind), __VA_ARGS__ \
	}

#define CONTIGUOUS(function, kind, bytes_at, peer_at) \
	TRANSFER(function, kind, .signature = { ARMCI_CONTIGUOUS, peer_at, bytes_at, 0 })

#define STRIDED(function, kind, counts_at, peer_at) \
	TRANSFER(function, kind, \
		 .signature = { ARMCI_STRIDED, peer_at, (counts_at) + 1, counts_at })

#define VECTORS(function, kind, list_at) \
	TRANSFER(function, kind, \
		 .signature = { ARMCI_VECTOR, (list_at) + 2, (list_at) + 1, list_at })

#define VALUE(function, kind, type, peer_at) \
	TRANSFER(function, kind, .signature.peer = (peer_at), .value_bytes = sizeof(type))

#define WAIT(function, peer_at) \
	{ \
		.name = (function), .category = SPAN_API, .signature.peer = (peer_at) \
	}

#define BARRIER(function, is_thin) \
	{ \
		.name = (function), .category = SPAN_COLL, .op = "barrier", .wraps_mpi = (is_thin) \
	}

/* ARMCI_Test is left out, since programs poll it. */
const struct armci_function armci_functions[] = {
	CONTIGUOUS("Get", "get", 3, 4),
	CONTIGUOUS("Put", "put", 3, 4),
	CONTIGUOUS("Acc", "acc", 5, 6),
	CONTIGUOUS("NbGet", "get", 3, 4),
	CONTIGUOUS("NbPut", "put", 3, 4),
	CONTIGUOUS("NbAcc", "acc", 5, 6),
	STRIDED("GetS", "get", 5, 7),
	STRIDED("PutS", "put", 5, 7),
	STRIDED("AccS", "acc", 7, 9),
	STRIDED("NbGetS", "get", 5, 7),
	STRIDED("NbPutS", "put", 5, 7),
	STRIDED("NbAccS", "acc", 7, 9),
	VECTORS("GetV", "get", 1),
	VECTORS("PutV", "put", 1),
	VECTORS("AccV", "acc", 3),
	VECTORS("NbGetV", "get", 1),
	VECTORS("NbPutV", "put", 1),
	VECTORS("NbAccV", "acc", 3),
	TRANSFER("Rmw", "rmw", .signature = { ARMCI_ATOMIC, .peer = 5, .size = 1 }),
	BARRIER("ARMCI_Barrier", false),
	BARRIER("armci_msg_barrier", true),
	BARRIER("armci_msg_group_barrier", true),
	WAIT("ARMCI_Wait", 0),
	WAIT("ARMCI_WaitProc", 1),
	WAIT("ARMCI_WaitAll", 0),
	WAIT("ARMCI_Fence", 1),
	WAIT("ARMCI_GroupFence", 0),
	WAIT("ARMCI_AllFence", 0),
	WAIT("armci_notify_wait", 1),

	/* Without probes, these would be unseen in ComEx and pass for those above in ARMCI-MPI. */
	CONTIGUOUS("Put_flag", "put", 3, 6),
	STRIDED("PutS_flag", "put", 5, 9),
	STRIDED("PutS_flag_dir", "put", 5, 9),
	VALUE("GetValueInt", "get", int, 2),
	VALUE("GetValueLong", "get", long, 2),
	VALUE("GetValueFloat", "get", float, 2),
	VALUE("GetValueDouble", "get", double, 2),
	VALUE("PutValueInt", "put", int, 3),
	VALUE("PutValueLong", "put", long, 3),
	VALUE("PutValueFloat", "put", float, 2),
	VALUE("PutValueDouble", "put", double, 2),
	VALUE("NbPutValueInt", "put", int, 3),
	VALUE("NbPutValueLong", "put", long, 3),
	VALUE("NbPutValueFloat", "put", float, 2),
	VALUE("NbPutValueDouble", "put", double, 2),
};

const size_t armci_function_count = ARRAY_SIZE(armci_functions);

_Static_assert(ARRAY_SIZE(armci_functions) <= ARMCI_MOST_FUNCTIONS, "the layout is too small");
