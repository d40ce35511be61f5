/* A capture with no end and no file, and a rolling account of it in bounded memory. */
#ifndef LIVE_MONITOR_H
#define LIVE_MONITOR_H

#include "capture/capture.h"
#include "capture/rounds.h"
#include "live/review.h"

struct monitor_options {
	const pid_list *roots;
	double budget;
	bool budget_is_optional;
	int64_t stuck_after_ns;
	double reading_share; /* of a core, while some job is not idle */
};

/* A short period answers soon, and a long one has enough steps of a job whose steps are slow. */
enum { REVIEW_SHORT, REVIEW_LONG, REVIEWS };

struct monitor {
	struct roster roster;
	struct trace_end totals; /* as of the last poll */
	int64_t read_ns;	 /* when the last round of readings ended, or UNKNOWN */

	struct hold hold;
	struct capture *capture;
	struct rounds *rounds;
	notice_list stoppages;
	struct review reviews[REVIEWS];
	struct sink listener;
};

/* `listener` gets the capture's events too. Call monitor_close() even if this fails. */
bool monitor_open(struct monitor *monitor, const struct monitor_options *options,
		  struct sink listener, struct error *error);

/* Waits at most this long. Returns false once the job has exited, or a signal has said to stop. */
bool monitor_poll(struct monitor *monitor, int timeout_ms);

size_t monitor_count_running(const struct monitor *monitor);

typedef VECTOR(const struct notice *) standing_notices;

/* Worst first. They hold until the next poll; free `items`. */
standing_notices monitor_notices(const struct monitor *monitor);

/* For each collective, on average. UNKNOWN if it was compared with nobody, or has ended. */
double monitor_lateness_ns(const struct monitor *monitor, const struct resident *resident);

void monitor_close(struct monitor *monitor);

#endif
