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
