/* The processes of a capture that has no end, and what has been counted of each. */
#ifndef LIVE_ROSTER_H
#define LIVE_ROSTER_H

#include "model/trace.h"
#include "util/table.h"
#include "util/vector.h"

/* Ops and libraries are named by commbpf's own words, so these have a bound. */
struct op_count {
	char op[WORD_BYTES];
	uint64_t calls;
	double bytes;
	bool has_bytes;
};

/* What a reading showed to be under way. */
struct flight {
	char name[CALL_NAME_BYTES]; /* "" if it showed nothing */
	uint64_t comm;
	int64_t seq;
	int64_t seen_ns; /* since when readings have shown this very collective */
	int64_t age_ns;	 /* a lower bound; 0 if nothing is under way; or UNKNOWN */
};

struct library_count {
	char lib[WORD_BYTES];
	VECTOR(struct op_count) ops;
	struct trace_cost cost; /* in all; `process` is 0 before the first */

	/* From the latest reading. */
	struct flight oldest;
	size_t failed_comms;
};

struct resident {
	struct trace_process process; /* without its libraries */
	VECTOR(struct trace_comm) comms;
	VECTOR(struct library_count *) libraries;
	int64_t ended_ns; /* or UNKNOWN */
};

struct roster {
	VECTOR(struct resident *) residents; /* by number; no two have one pid */
};

/* A sink's function. */
void roster_add(void *context, struct event event);

/* NULL if it has been forgotten. */
struct resident *roster_find(const struct roster *roster, uint32_t number);

static inline bool resident_is_running(const struct resident *resident)
{
	return resident && resident->ended_ns == UNKNOWN;
}

struct library_count *resident_library(struct resident *resident, const char *lib);

/* A process can have two files of one library. This leaves out the time that the other covered. */
struct trace_cost roster_trim_cost(const struct roster *roster, struct trace_cost cost);

/* Tells a sink that has come late of the running processes and their communicators. */
void roster_introduce(const struct roster *roster, struct sink sink);

/* Those that have ended stay for a while, so that their last counts can be collected. */
void roster_forget(struct roster *roster, int64_t now_ns);

void roster_free(struct roster *roster);

#endif
