/* The span: what every library's decoder produces and every consumer reads. */
#ifndef MODEL_SPAN_H
#define MODEL_SPAN_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "tap.h"

enum span_category {
	SPAN_API,
	SPAN_GROUP,
	SPAN_COLL,
	SPAN_P2P,
	SPAN_PROXY,
	SPAN_STEP,
	SPAN_CTRL,
	SPAN_RMA,
	SPAN_INIT,
	SPAN_KERNEL,
	SPAN_CATEGORIES
};

enum span_number {
	SPAN_ID,
	SPAN_PARENT,
	SPAN_CALL,
	SPAN_COMPLETED_BY,
	SPAN_COMM,
	SPAN_RANK,
	SPAN_NRANKS,
	SPAN_SEQ,
	SPAN_OP_SEQ,
	SPAN_INDEX,
	SPAN_UPLOADED, /* the library's own count of earlier collectives, beside an index */
	SPAN_COUNT,
	SPAN_BYTES,
	SPAN_ROOT,
	SPAN_PEER,
	SPAN_TAG,
	SPAN_CHANNELS,
	SPAN_CHANNEL,
	SPAN_STEPS,
	SPAN_CHUNK_SIZE,
	SPAN_STEP_INDEX,
	SPAN_APPENDED,
	SPAN_QUEUED_NS,
	SPAN_WAIT_NS,
	SPAN_WAIT_ERROR_NS, /* the wait was longer by up to this */
	SPAN_STALL_NS,
	SPAN_STALL_STEP,
	SPAN_POST_NS,
	SPAN_OVERHEAD_NS,
	SPAN_SITE,
	SPAN_CLOCK_ERROR_NS, /* it was earlier by up to this */
	SPAN_NUMBERS
};

/* Words are short identifiers such as "allreduce", which need no escaping. */
enum span_word { SPAN_LIB, SPAN_OP, SPAN_DTYPE, SPAN_ALGO, SPAN_PROTO, SPAN_TIMING, SPAN_WORDS };

#define WORD_BYTES 24
#define SHAPE_BYTES 256

#define TIMING_GPU "gpu"
#define TIMING_HOST "host"
#define TIMING_LAUNCH "launch"
#define TIMING_NETWORK "network"

/* What a viewer's lanes are made from, besides the span's own values. */
struct span_place {
	char thread_name[THREAD_NAME_BYTES]; /* as the target set it: any bytes */
	uint32_t tid;
	bool on_thread; /* a call that keeps its thread busy from start to end */
	bool has_arrow; /* from a call to its tasks; a viewer draws one only to a later span */
	bool sends;
	bool p2p;     /* an op or a step that is not a collective's */
	uint8_t slot; /* which of the steps that run side by side */
};

struct span {
	enum span_category category;
	uint32_t process; /* the trace's number for it */
	uint32_t clock;	  /* times can be compared only between spans that have the same */
	const char *name;
	int64_t start_ns, end_ns; /* from the start of the trace */
	bool unfinished;	  /* still open at the end */
	bool partial;		  /* its start or some of its children were missed */
	bool failed;
	bool summed;   /* its bytes are for all its peers, not for each */
	bool at_most;  /* its bytes are the room that a receive offered */
	bool captured; /* a call that went into a CUDA graph, and did not run */
	bool replay;   /* a task that a CUDA graph ran */
	bool proxied;  /* a task that the GPU timed has proxy ops too */
	bool pxn;      /* one rank's send, that the proxy of another carries */

	/* What was not observed has no bit in `known`, or is NULL. */
	uint32_t known;
	int64_t numbers[SPAN_NUMBERS];
	const char *words[SPAN_WORDS];
	const char *shape; /* of a strided or a vector transfer */
	struct span_place place;
};

static inline bool span_has(const struct span *span, enum span_number number)
{
	return span->known >> number & 1;
}

/* For a number that is never negative: its value, or -1. */
static inline int64_t span_get(const struct span *span, enum span_number number)
{
	return span_has(span, number) ? span->numbers[number] : -1;
}

static inline bool span_says(const struct span *span, enum span_word word, const char *text)
{
	const char *said = span->words[word];

	/* A decoder's words are mostly the very same constants, or differ at once. */
	return said == text || (said && *said == *text && strcmp(said, text) == 0);
}

/* A collective or a transfer. A call counts as one if its library shows nothing but calls. */
static inline bool span_is_task(const struct span *span)
{
	return span->words[SPAN_TIMING] && span->words[SPAN_OP];
}

static inline bool span_has_proxy_ops(const struct span *span)
{
	return span->proxied || span_says(span, SPAN_TIMING, TIMING_NETWORK);
}

/* Whether it ran its course, and was seen from start to end. */
static inline bool span_is_timed(const struct span *span)
{
	return !span->unfinished && !span->partial && !span->failed &&
	       !span_says(span, SPAN_TIMING, TIMING_LAUNCH);
}

static inline void span_set(struct span *span, enum span_number number, int64_t value)
{
	span->known |= 1u << number;
	span->numbers[number] = value;
}

#endif
