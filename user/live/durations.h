/* How long each job's calls took, in buckets whose bounds never change. */
#ifndef LIVE_DURATIONS_H
#define LIVE_DURATIONS_H

#include "live/roster.h"

enum { DURATION_BOUNDS = 15 };

extern const double duration_bounds_s[DURATION_BOUNDS];

struct duration_key {
	uint64_t job, slurm_job;
	char lib[WORD_BYTES], op[WORD_BYTES];
	const char *size; /* a range, or NULL */
};

struct duration_series {
	struct duration_key key;
	uint64_t counts[DURATION_BOUNDS + 1]; /* of those above the previous bound */
	double sum_s;
};

struct durations {
	const struct roster *roster;
	struct table series;
};

struct durations durations_new(const struct roster *roster);

/* A sink's function. */
void durations_add(void *context, struct event event);

/* Drops the jobs that the roster has forgotten. */
void durations_forget(struct durations *durations);

void durations_free(struct durations *durations);

#endif
