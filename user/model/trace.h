/* A trace as a stream of events. A capture and a stored file feed the same sinks. */
#ifndef MODEL_TRACE_H
#define MODEL_TRACE_H

#include <stddef.h>

#include "model/span.h"

#define UNKNOWN (-1)

enum detail { DETAIL_COLL, DETAIL_PROXY, DETAIL_STEP, DETAILS };

/* What is seen of a build that allows less than any detail. */
#define DETAIL_CALLS "calls"

/* What a snapshot sees, and why it ends. */
#define DETAIL_STATE "state"
#define REASON_SNAPSHOT "snapshot"

/* A probe was removed because it fired without progress. */
#define REASON_RUNAWAY "runaway"
#define REASON_DURATION "duration"
#define REASON_MAX_SIZE "max_size"

/* The probes were removed for a while, to hold down their cost. */
#define REASON_BUDGET "budget"

extern const char *const detail_names[DETAILS];
extern const char *const loss_names[LOSSES];

struct trace_start {
	int64_t epoch_ns, monotonic_ns; /* the same moment on the two clocks */
	enum detail detail;
	uint32_t clock;		/* as in its spans */
	int64_t stuck_after_ns; /* of a snapshot; otherwise 0 */
	double budget;		/* the share of a process's time that probes may take, or 0 */
};

struct trace_library {
	const char *name, *version, *path;
};

/* What a merge did to a process's times. A zeroed one is none. */
struct clock_correction {
	/* At time t, its host's wall clock was ahead by the offset, and the drift times t. */
	double offset_ns, drift;
	bool has_reference; /* or else it rests on wall clocks alone */
	uint32_t reference; /* a clock, against which its times can still be off by this: */
	int64_t error_ns;
};

struct trace_process {
	uint32_t number;
	int64_t time_ns;
	int pid;
	int world_rank;	    /* or UNKNOWN */
	int world_size;	    /* or UNKNOWN */
	uint64_t job;	    /* the same in all of a job's processes; 0 if it is not known */
	uint32_t slurm_job; /* or 0 */
	const char *host, *command;
	const char *pod; /* NULL or "" if it is not known */
	const struct trace_library *libraries;
	size_t library_count;
	uint32_t clock;		/* as in its spans */
	uint32_t stored_number; /* its `pid` in the file that it was read from */
	struct clock_correction correction;
};

/* The probes for one library have become live in a process. */
struct trace_attach {
	uint32_t process;
	int64_t time_ns;
	struct trace_library library;
	const char *detail;
	const char *note; /* what the library's spans leave out, or "" */
	/* The longest that it can have run without them; UNKNOWN if since before the capture. */
	int64_t gap_ns;
};

/* An interval, now over, in which they were live. */
struct trace_window {
	uint32_t process;
	int64_t from_ns, until_ns;
	const char *lib, *detail, *reason;
};

static inline bool window_ends_for_budget(const struct trace_window *window)
{
	return strcmp(window->reason, REASON_BUDGET) == 0;
}

/* What one library's probes took from a process since the last such event, about a second ago. */
struct trace_cost {
	uint32_t process;
	const char *lib;
	int64_t from_ns, until_ns;
	int64_t live_ns; /* how much of that interval lay in windows */
	uint64_t hits;
	int64_t cost_ns; /* an estimate, summed over the process's threads */
	bool is_last;
};

/* Something that the trace leaves out. */
struct trace_warning {
	int64_t time_ns;
	const char *message;
};

/* One rank's membership of a communicator. */
struct trace_comm {
	uint32_t process;
	int64_t time_ns;
	const char *lib;
	uint64_t comm;
	int rank, nranks;
	int device; /* or UNKNOWN */
	int node;   /* the same for the ranks that the library takes to share a host */
	bool has_node;
	char bus_id[24], name[64];
};

/* A place in a process from which a library was called. What is not known is "" or UNKNOWN. */
struct trace_site {
	uint32_t process;
	int64_t time_ns;
	int64_t id; /* as spans of that process name it */
	const char *symbol, *file;
	int64_t line;
	const char *object; /* the path of the mapped file */
	int64_t offset;	    /* of the return address in it */
};

/* A line of a library's own log. What is not known is "". */
struct trace_log {
	uint32_t process;
	int64_t time_ns;
	const char *lib, *level, *subsystem, *source, *text;
	bool from_memory; /* it is a stored last warning, so the time is that of reading it */
};

enum subject {
	SUBJECT_PROCESS, /* one for each library at each reading, after the rest of it */
	SUBJECT_COMM,
	SUBJECT_OP,   /* an active proxy op */
	SUBJECT_CALL, /* a thread within a library */
	SUBJECTS
};

/* Of a process. */
#define PHASE_RUNNING "running"
#define PHASE_STOPPED "stopped"
#define PHASE_EXITED "exited"

/* Of a communicator. */
#define PHASE_INIT "init"
#define PHASE_READY "ready"
#define PHASE_FINALIZING "finalizing"
#define PHASE_ABORTED "aborted"

#define WAITS_FOR_GPU "gpu"
#define WAITS_FOR_PEER "peer"
#define WAITS_FOR_NETWORK "network"
#define WAITS_FOR_FLUSH "flush"

enum { COUNTED_OPS = 5, CALL_NAME_BYTES = 64 };

extern const char *const subject_names[SUBJECTS];
extern const char *const counted_op_names[COUNTED_OPS];

/*
 * Something read from a process's memory. All of one reading have the same time. What was not
 * observed is UNKNOWN or "", as state_new() leaves it. See docs/formats.md.
 */
struct trace_state {
	uint32_t process;
	int64_t time_ns;
	const char *lib;
	enum subject subject;

	bool has_comm;
	uint64_t comm;
	int64_t rank, nranks;
	int64_t stalled_ns; /* it was seen not to move for at least this long */
	char op[WORD_BYTES], phase[WORD_BYTES];

	/* Of a process. */
	bool complete, moved;

	/* Of a communicator. */
	int64_t launched; /* the next `seq` */
	int64_t launched_by_op[COUNTED_OPS];
	char error[WORD_BYTES];
	int64_t graphs; /* its plans that live in CUDA graphs, if there are any */
	bool one_host;	/* so no proxy op shows whether a collective is still running */

	/* Of an op or a call. */
	int64_t seq, peer, bytes;
	char dtype[WORD_BYTES];

	/* Of an op. */
	int64_t channel, step, steps, queued;
	char direction[WORD_BYTES], waits_for[WORD_BYTES];

	/* Of a call. */
	int64_t tid, tag;
	char call[CALL_NAME_BYTES];
};

struct trace_state state_new(enum subject subject);

struct trace_end {
	int64_t from_ns, time_ns; /* what the trace covers */
	const char *reason;
	uint64_t records, lost; /* together, all that the probes made */
	uint64_t lost_by_cause[LOSSES];
	uint32_t clock;		  /* as in its spans */
	int64_t began_ns;	  /* of a merge's input; otherwise 0 */
	size_t inputs, cut_short; /* only for writing a merged trace */
};

enum event_kind {
	EVENT_START,
	EVENT_PROCESS,
	EVENT_ATTACH,
	EVENT_WINDOW,
	EVENT_COST,
	EVENT_WARNING,
	EVENT_COMM,
	EVENT_SITE,
	EVENT_LOG,
	EVENT_STATE,
	EVENT_SPAN,
	EVENT_END
};

/* All that an event points to is valid only while it is being delivered. */
struct event {
	enum event_kind kind;
	union {
		const struct trace_start *start;
		const struct trace_process *process;
		const struct trace_attach *attach;
		const struct trace_window *window;
		const struct trace_cost *cost;
		const struct trace_warning *warning;
		const struct trace_comm *comm;
		const struct trace_site *site;
		const struct trace_log *log;
		const struct trace_state *state;
		const struct span *span;
		const struct trace_end *end;
	};
};

struct sink {
	void (*deliver)(void *context, struct event event);
	void *context;
};

static inline void sink_deliver(const struct sink *sink, struct event event)
{
	sink->deliver(sink->context, event);
}

#endif
