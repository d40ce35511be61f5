/* A decoder's way into the trace. Decoders keep time as their records do, in CLOCK_MONOTONIC. */
#ifndef LIBS_SOURCE_H
#define LIBS_SOURCE_H

#include "libs/origins.h"
#include "model/trace.h"
#include "util/table.h"

struct log_request {
	unsigned level;		/* an enum log_level; 0 for no logs */
	const char *subsystems; /* as in NCCL_DEBUG_SUBSYS, or NULL for each library's default */
};

/* What the user asked a capture for. */
struct request {
	enum detail detail;
	struct log_request logs;
	bool gpu_time;
	double budget; /* the share of a process's time that probes may take, or 0 for any */
	bool budget_is_optional; /* where the kernel cannot hold it, go on without */
};

/* Shared by all the decoders of a capture. */
struct timeline {
	struct sink sink;
	int64_t origin_ns;
	int64_t last_id;
	struct request request;
	size_t sites_owed; /* spans may name them, but the sink has yet to be told what they are */
};

/* Told of each `api` span as it is opened, so that a library that wraps another sees it called. */
struct call_listener {
	void (*hear)(void *context, const struct span *span);
	void *context;
};

/* Shared by all the decoders of a process. */
struct commons {
	uint64_t job; /* the same in all of its processes, where the launcher shows that; or 0 */
	struct table objects;
	struct origins origins;
	struct call_listener listener;
};

struct commons commons_new(uint64_t job);

/* Zeroed at first, and passed to free() in the end. `name` is the address of something static. */
void *commons_object(struct commons *commons, const void *name, size_t bytes);

void commons_free(struct commons *commons);

struct source {
	struct timeline *timeline;
	const char *lib;
	uint32_t process;
	int64_t since_ns; /* no record has been missed from then on */
	struct commons *commons;
	uint64_t code_base; /* of the library's file, as in its tap */
};

/* Why and when open spans are closed without their end having been seen. */
struct cut {
	int64_t time_ns;
	bool unfinished;  /* the capture or the process has ended */
	bool partial;	  /* records were lost */
	bool ends_window; /* by design, so counting starts afresh, as at an attach */
};

/* Gives the span an id that is new in the trace. */
void source_identify(const struct source *source, struct span *span);

/* A span with a new id, at the time and on the thread of `record`. */
struct span source_open(struct source *source, enum span_category category, const char *name,
			const struct record_header *record);

/* Gives the span of a call its site, unless the address is 0 or the process has too many. */
void source_set_site(const struct source *source, struct span *span, uint64_t return_address);

/* For a span whose start was missed: it must have been open ever since records were complete. */
void source_backdate(const struct source *source, struct span *span);

/* Leaves the span as it was. */
void source_deliver(const struct source *source, struct span *span);

/* Ends the span at the cut, marks it and delivers it. */
void source_deliver_cut(const struct source *source, struct span *span, struct cut cut);

void source_deliver_comm(const struct source *source, struct trace_comm comm);

#endif
