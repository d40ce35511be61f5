/* Runs a capture into a trace and a summary, until whatever ends it. */
#ifndef CLI_RECORDING_H
#define CLI_RECORDING_H

#include "capture/capture.h"
#include "cli/child.h"
#include "formats/trace_store.h"

struct recording_options {
	pid_list roots; /* none for every process */
	struct request request;
	int64_t duration_ns; /* 0 for no limit */
	int64_t wait_ns;     /* for the roots to load a library */
	bool holds;	     /* a command, while it loads libraries */
	struct store_options store;
};

/* `child` is NULL, or the only root, which this starts unless it fails first. */
bool record(const struct recording_options *options, struct child *child, struct error *error);

#endif
