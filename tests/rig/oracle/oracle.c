/*
 * A profiler plugin that writes NCCL's own account of its events as JSON lines, to
 * $NCCL_ORACLE_DIR/oracle.PID.jsonl. Lines are unbuffered, so a killed job loses none.
 * An event's "start", "state" and "stop" lines share an id; "ns" is CLOCK_MONOTONIC.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "tasks.h"

enum { OK = 0, SYSTEM_ERROR = 2 };
enum { DEFAULT_MASK = 1 << GROUP | 1 << COLL | 1 << P2P | 1 << PROXY_OP | 1 << PROXY_STEP };

static const char *const kind_names[KINDS] = {
	"group", "coll", "p2p", "proxy_op", "proxy_step", "proxy_ctrl", "kernel_channel",
};

static const char *const state_names[] = {
	"send_posted",	    "send_remote_fifo_wait",
	"send_transmitted", "send_done",
	"recv_posted",	    "recv_received",
	"recv_transmitted", "recv_done",
	"send_gpu_wait",    "send_wait",
	"recv_wait",	    "recv_flush_wait",
	"recv_gpu_wait",    "idle",
	"active",	    "sleep",
	"wakeup",	    "append",
	"append_end",	    "in_progress",
	"send_peer_wait",   "net_update",
	"kernel_stop",
};

static int log_fd = -1, version;

/* A handle is a number, not a pointer: a serial and the event's kind. Handles are the ids. */
static uintptr_t new_id(enum kind kind)
{
	static atomic_uintptr_t serial;

	return ++serial * 10 + kind;
}

static enum kind kind_of(uintptr_t id)
{
	return id % 10;
}

__attribute__((format(printf, 3, 4))) static void emit(const char *phase, uintptr_t id,
						       const char *format, ...)
{
	char fields[512];
	struct timespec now;
	va_list values;

	clock_gettime(CLOCK_MONOTONIC, &now);
	va_start(values, format);
	vsnprintf(fields, sizeof(fields), format, values);
	va_end(values);
	dprintf(log_fd,
		"{\"ns\":%lld,\"tid\":%d,\"phase\":\"%s\",\"kind\":\"%s\",\"id\":%" PRIuPTR "%s}\n",
		now.tv_sec * 1000000000LL + now.tv_nsec, gettid(), phase, kind_names[kind_of(id)],
		id, fields);
}

static void open_log(void)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/oracle.%d.jsonl", getenv("NCCL_ORACLE_DIR") ?: ".",
		 getpid());
	log_fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0644);
	if (log_fd < 0)
		perror(path);
}

static int init(void **context, int *mask, int interface_version, uint64_t comm_hash)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const char *wanted = getenv("NCCL_ORACLE_MASK");

	pthread_once(&once, open_log);
	version = interface_version;
	*context = (void *)comm_hash;
	if (log_fd < 0)
		return SYSTEM_ERROR;
	*mask = wanted ? strtol(wanted, NULL, 0) & ((1 << KINDS) - 1) : DEFAULT_MASK;
	return OK;
}

static int init_v1(void **context, int *mask)
{
	return init(context, mask, 1, 0);
}

static int init_v2(void **context, int *mask)
{
	return init(context, mask, 2, 0);
}

static int init_v3(void **context, int *mask)
{
	return init(context, mask, 3, 0);
}

/* Events no longer carry the communicator's hash, so it becomes the context. */
static int init_v4(void **context, int *mask, __attribute__((unused)) const char *comm_name,
		   uint64_t comm_hash)
{
	return init(context, mask, 4, comm_hash);
}

#define TASK_FORMAT \
	",\"parent\":%" PRIuPTR ",\"rank\":%d,\"comm\":\"%016" PRIx64 "\",\"func\":\"%s\"," \
	"\"count\":%zu,\"datatype\":\"%s\""

static int start(void *context, void **handle, struct event *event)
{
	enum kind kind = __builtin_ctz(event->type | 1 << KINDS);
	uintptr_t id = kind < KINDS ? new_id(kind) : 0, parent = (uintptr_t)event->parent;
	uint64_t comm = version < 4 ? event->old.comm_hash : (uint64_t)context;
	struct coll coll;
	struct p2p p2p;

	*handle = (void *)id;
	switch (kind) {
	case GROUP:
	case PROXY_CTRL:
		emit("start", id, ",\"parent\":0");
		break;
	case COLL:
		coll = coll_of(event, version);
		emit("start", id,
		     TASK_FORMAT ",\"seq\":%" PRIu64 ",\"root\":%d,\"channels\":%d,"
				 "\"algo\":\"%s\",\"proto\":\"%s\"",
		     parent, event->rank, comm, coll.func, coll.count, coll.datatype, coll.sequence,
		     coll.root, coll.channels, coll.algorithm, coll.protocol);
		break;
	case P2P:
		p2p = p2p_of(event, version);
		emit("start", id, TASK_FORMAT ",\"peer\":%d", parent, event->rank, comm, p2p.func,
		     p2p.count, p2p.datatype, p2p.peer);
		break;
	case PROXY_OP:
		emit("start", id,
		     ",\"parent\":%" PRIuPTR ",\"rank\":%d,\"channel\":%d,\"peer\":%d,\"steps\":%d,"
		     "\"chunk_bytes\":%d,\"send\":%s",
		     parent, event->rank, event->op.channel, event->op.peer, event->op.steps,
		     event->op.chunk_bytes, event->op.is_send ? "true" : "false");
		break;
	case PROXY_STEP:
		emit("start", id, ",\"parent\":%" PRIuPTR ",\"step\":%d", parent, event->step);
		break;
	case KERNEL_CHANNEL:
		emit("start", id, ",\"parent\":%" PRIuPTR ",\"channel\":%d,\"gpu_ns\":%" PRIu64,
		     parent, event->kernel.channel, version < 4 ? 0 : event->kernel.gpu_time);
		break;
	default:
		break;
	}
	return OK;
}

static int stop(void *handle)
{
	if (handle)
		emit("stop", (uintptr_t)handle, "%s", "");
	return OK;
}

/* NCCL reports some states on every turn of its polling loop. */
static int is_repeat(uintptr_t id, int state)
{
	static __thread struct {
		uintptr_t id;
		int state;
	} recent[1024];
	size_t slot = id / 10 % 1024;
	int repeat = recent[slot].id == id && recent[slot].state == state;

	recent[slot].id = id;
	recent[slot].state = state;
	return repeat;
}

static int record_state(void *handle, int state, union state_details *details)
{
	uintptr_t id = (uintptr_t)handle;
	enum kind kind = kind_of(id);

	if (!id || (size_t)state >= sizeof(state_names) / sizeof(*state_names))
		return OK;
	const char *name = state_names[state];

	if (version < 4 && kind == PROXY_OP) {
		if (!is_repeat(id, state + 100 * details->op.steps))
			emit("state", id, ",\"state\":\"%s\",\"steps\":%d,\"bytes\":%zu", name,
			     details->op.steps, details->op.bytes);
	} else if (is_repeat(id, state)) {
		return OK;
	} else if (state == APPEND_END) {
		emit("state", id, ",\"state\":\"%s\",\"appended\":%d", name, details->appended);
	} else if (version == 4 && kind == PROXY_STEP) {
		emit("state", id, ",\"state\":\"%s\",\"bytes\":%zu", name, details->step_bytes);
	} else if (version == 4 && kind == KERNEL_CHANNEL) {
		emit("state", id, ",\"state\":\"%s\",\"gpu_ns\":%" PRIu64, name, details->gpu_time);
	} else {
		emit("state", id, ",\"state\":\"%s\"", name);
	}
	return OK;
}

static int finalize(__attribute__((unused)) void *context)
{
	return OK;
}

const struct plugin ncclProfiler_v1 = { "oracle", init_v1, start, stop, record_state, finalize };
const struct plugin ncclProfiler_v2 = { "oracle", init_v2, start, stop, record_state, finalize };
const struct plugin ncclProfiler_v3 = { "oracle", init_v3, start, stop, record_state, finalize };
const struct plugin ncclProfiler_v4 = { "oracle", init_v4, start, stop, record_state, finalize };
