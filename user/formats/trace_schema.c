#include "formats/trace_schema.h"

/* clang-format off */
const char *const category_names[SPAN_CATEGORIES] = {
	[SPAN_API]   = "api",
	[SPAN_GROUP] = "group",
	[SPAN_COLL]  = "coll",
	[SPAN_P2P]   = "p2p",
	[SPAN_PROXY] = "proxy",
	[SPAN_STEP]  = "step",
	[SPAN_CTRL]  = "ctrl",
	[SPAN_RMA]   = "rma",
	[SPAN_INIT]  = "init",
	[SPAN_KERNEL] = "kernel",
};

const struct number_key number_keys[SPAN_NUMBERS] = {
	[SPAN_ID]         = { "id",         AS_INTEGER },
	[SPAN_PARENT]     = { "parent",     AS_INTEGER },
	[SPAN_CALL]       = { "call",       AS_INTEGER },
	[SPAN_COMPLETED_BY] = { "completed_by", AS_INTEGER },
	[SPAN_COMM]       = { "comm",       AS_HEX_STRING },
	[SPAN_RANK]       = { "rank",       AS_INTEGER },
	[SPAN_NRANKS]     = { "nranks",     AS_INTEGER },
	[SPAN_SEQ]        = { "seq",        AS_INTEGER },
	[SPAN_OP_SEQ]     = { "op_seq",     AS_INTEGER },
	[SPAN_INDEX]      = { "index",      AS_INTEGER },
	[SPAN_UPLOADED]   = { "uploaded",   AS_INTEGER },
	[SPAN_COUNT]      = { "count",      AS_INTEGER },
	[SPAN_BYTES]      = { "bytes",      AS_INTEGER },
	[SPAN_ROOT]       = { "root",       AS_INTEGER },
	[SPAN_PEER]       = { "peer",       AS_INTEGER },
	[SPAN_TAG]        = { "tag",        AS_INTEGER },
	[SPAN_CHANNELS]   = { "channels",   AS_INTEGER },
	[SPAN_CHANNEL]    = { "channel",    AS_INTEGER },
	[SPAN_STEPS]      = { "steps",      AS_INTEGER },
	[SPAN_CHUNK_SIZE] = { "chunk_size", AS_INTEGER },
	[SPAN_STEP_INDEX] = { "step",       AS_INTEGER },
	[SPAN_APPENDED]   = { "appended",   AS_INTEGER },
	[SPAN_QUEUED_NS]  = { "queued_us",  AS_MICROSECONDS },
	[SPAN_WAIT_NS]    = { "wait_us",    AS_MICROSECONDS },
	[SPAN_WAIT_ERROR_NS] = { "wait_error_us", AS_MICROSECONDS },
	[SPAN_STALL_NS]   = { "stall_us",   AS_MICROSECONDS },
	[SPAN_STALL_STEP] = { "stall_step", AS_INTEGER },
	[SPAN_POST_NS]    = { "post_us",    AS_MICROSECONDS },
	[SPAN_OVERHEAD_NS] = { "overhead_us", AS_MICROSECONDS },
	[SPAN_SITE]       = { "site",       AS_INTEGER },
	[SPAN_CLOCK_ERROR_NS] = { "gpu_clock_error_us", AS_MICROSECONDS },
};

const struct flag_key flag_keys[SPAN_FLAGS] = {
	{ "unfinished", offsetof(struct span, unfinished) },
	{ "partial",    offsetof(struct span, partial) },
	{ "failed",     offsetof(struct span, failed) },
	{ "summed",     offsetof(struct span, summed) },
	{ "at_most",    offsetof(struct span, at_most) },
	{ "captured",   offsetof(struct span, captured) },
	{ "replay",     offsetof(struct span, replay) },
	{ "proxied",    offsetof(struct span, proxied) },
	{ "pxn",        offsetof(struct span, pxn) },
};

const char *const word_keys[SPAN_WORDS] = {
	[SPAN_LIB]    = "lib",
	[SPAN_OP]     = "op",
	[SPAN_DTYPE]  = "dtype",
	[SPAN_ALGO]   = "algo",
	[SPAN_PROTO]  = "proto",
	[SPAN_TIMING] = "timing",
};

#define KEY(member) \
	{ #member, offsetof(struct trace_state, member), sizeof((struct trace_state){ 0 }.member) }

const struct state_key state_number_keys[STATE_NUMBERS] = {
	KEY(rank), KEY(nranks), KEY(launched), KEY(tid), KEY(seq), KEY(peer), KEY(tag), KEY(bytes),
	KEY(channel), KEY(step), KEY(steps), KEY(queued), KEY(graphs),
};

const struct state_key state_text_keys[STATE_TEXTS] = {
	KEY(phase), KEY(call), KEY(op), KEY(dtype), KEY(direction), KEY(waits_for), KEY(error),
};
/* clang-format on */
