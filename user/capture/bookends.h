/* A capture's readings of state at its start and at its end. They pause no thread. */
#ifndef CAPTURE_BOOKENDS_H
#define CAPTURE_BOOKENDS_H

#include "capture/targets.h"
#include "capture/watch.h"

struct bookend {
	struct watch watch; /* first, so that a pointer to either serves */
	bool is_opened;	    /* its first reading has been delivered */
	bool is_in_gap;	    /* or has been since its last reading */
	int64_t heard_ns;   /* its latest record, or else its attach */
	uint64_t said;	    /* the hash of the last warning that was shown */
};

struct bookends {
	struct table processes; /* by their numbers in the trace */
	bool is_off, is_opened;
	int64_t revisited_ns;
};

struct bookends bookends_new(void);

/* Takes the readings that are due, or few enough of them not to let the rings fill. */
void bookends_step(struct bookends *bookends, const struct targets *targets);

/* Reads every process that is still traced, and dates that `time_ns`. */
void bookends_close(struct bookends *bookends, const struct targets *targets, int64_t time_ns);

void bookends_free(struct bookends *bookends);

#endif
