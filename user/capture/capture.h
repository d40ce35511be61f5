/* A capture, from finding the job to its last span. Call these in the order given. */
#ifndef CAPTURE_CAPTURE_H
#define CAPTURE_CAPTURE_H

#include "libs/source.h"
#include "target/hold.h"
#include "target/process.h"

/* How long a new process or library can go unnoticed, and a record unread. */
enum { CAPTURE_TICK_MS = 50 };

struct capture;

/* With no roots, it covers every process. `hold` may hold nothing. No target is touched yet. */
struct capture *capture_new(const pid_list *roots, struct request request, struct hold *hold,
			    struct error *error);

enum search { SEARCH_FOUND, SEARCH_NOTHING_YET, SEARCH_HOPELESS };

/* Looks for libraries, and can be repeated. Unless it finds one, `error` says why. */
enum search capture_search(struct capture *capture, struct error *error);

/* Places the probes, which record nothing until the start. */
bool capture_attach(struct capture *capture, struct error *error);

/* Returns the number of processes that are traced so far. */
size_t capture_start(struct capture *capture, struct sink sink);

/*
 * Waits at most this long, or for a signal, then catches up. Without `decode` it only follows the
 * job, at once, and leaves the rings to fill. Returns false once the job has exited.
 */
bool capture_poll(struct capture *capture, int timeout_ms, bool decode);

/* For a caller that reads the processes' states itself. The capture then takes no reading. */
struct targets *capture_leave_readings(struct capture *capture);

int64_t capture_elapsed_ns(const struct capture *capture);

/* How many call sites that spans may name have yet to be described. */
size_t capture_sites_owed(const struct capture *capture);

/* The end event that the capture would have now. */
struct trace_end capture_totals(const struct capture *capture, const char *reason);

/* For a forked copy: delivers the open spans and the end, and leaves the probes as they are. */
void capture_conclude(struct capture *capture, const char *reason);

/* Removes the probes, drains the rings and concludes. */
void capture_stop(struct capture *capture, const char *reason);

/* Can be called at any stage. */
void capture_free(struct capture *capture);

#endif
