/* Where a capture's trace goes: streamed to a file, or its recent past kept for writing later. */
#ifndef FORMATS_TRACE_STORE_H
#define FORMATS_TRACE_STORE_H

#include <signal.h>

#include "formats/history.h"
#include "formats/output_file.h"
#include "formats/preamble.h"
#include "formats/spool.h"
#include "formats/trace_writer.h"

/* The least size that leaves room for a trace's start and end. */
enum { STORE_LEAST_BYTES = 64 << 10 };

struct store_options {
	const char *pattern; /* see output_open() */
	uint64_t most_bytes;
	int64_t last_ns; /* 0 to stream */
};

struct trace_store {
	struct store_options options;
	struct output_file output;
	struct spool *spool;
	struct trace_writer writer;
	bool ended;

	/* Only for the recent past. */
	struct history history;
	struct preamble preamble;
	struct trace_end end;
};

/* Checks that the output can be written, and changes nothing. The store must not move after. */
bool store_open(struct trace_store *store, struct store_options options, struct error *error);
bool store_begin(struct trace_store *store, struct error *error);

/* A sink's function. Events after the end are ignored. */
void store_add(void *context, struct event event);

/* Whether it should take nothing more but the end, and these call sites that are yet to come. */
bool store_is_full(const struct trace_store *store, size_t sites_owed);

enum store_state { STORE_READY, STORE_CONGESTED, STORE_FAILED };

/* Call it often, with the trace's time. If much is still unwritten, it waits a little. */
enum store_state store_tick(struct trace_store *store, int64_t now_ns, struct error *error);

/*
 * After the end event, completes the file; for the recent past, a new one. It waits for an output
 * that is slow, but gives up on one that has taken nothing for seconds once `*impatient` is set.
 */
bool store_finish(struct trace_store *store, const volatile sig_atomic_t *impatient,
		  struct error *error);

/* Removes a file that was made but never begun. */
void store_free(struct trace_store *store);

#endif
