#include "model/trace.h"

const char *const detail_names[DETAILS] = {
	[DETAIL_COLL] = "coll",
	[DETAIL_PROXY] = "proxy",
	[DETAIL_STEP] = "step",
};

const char *const loss_names[LOSSES] = {
	[LOSS_RING_FULL] = "ring_full",
	[LOSS_READ_FAILED] = "read_failed",
	[LOSS_LIST_TOO_LONG] = "list_too_long",
	[LOSS_LAYOUT_MISMATCH] = "layout_mismatch",
};

const char *const subject_names[SUBJECTS] = {
	[SUBJECT_PROCESS] = "process",
	[SUBJECT_COMM] = "comm",
	[SUBJECT_OP] = "op",
	[SUBJECT_CALL] = "call",
};

const char *const counted_op_names[COUNTED_OPS] = {
	"broadcast", "reduce", "allgather", "reducescatter", "allreduce",
};

struct trace_state state_new(enum subject subject)
{
	struct trace_state state = { .lib = "", .subject = subject };

	state.rank = state.nranks = state.stalled_ns = state.launched = state.graphs = UNKNOWN;
	state.seq = state.peer = state.bytes = state.tid = state.tag = UNKNOWN;
	state.channel = state.step = state.steps = state.queued = UNKNOWN;
	for (size_t op = 0; op < COUNTED_OPS; op++)
		state.launched_by_op[op] = UNKNOWN;
	return state;
}
