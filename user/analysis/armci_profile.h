/* Each process's ARMCI calls, tallied by the 24 kinds and 22 size classes of Global Arrays'
 * profiler. */
#ifndef ANALYSIS_ARMCI_PROFILE_H
#define ANALYSIS_ARMCI_PROFILE_H

#include "analysis/selection.h"
#include "model/trace.h"
#include "util/table.h"
#include "util/vector.h"

/* Class r holds 2^r to 2^(r+1)-1 bytes. The first also holds 0, and the last all that is larger. */
enum { PROFILE_SIZE_CLASSES = 22 };

enum profile_op { PROFILE_GET, PROFILE_PUT, PROFILE_ACC, PROFILE_OPS };

enum profile_form {
	PROFILE_CONTIGUOUS,
	PROFILE_STRIDED,
	PROFILE_VECTOR,
	PROFILE_NB_CONTIGUOUS,
	PROFILE_NB_STRIDED,
	PROFILE_NB_VECTOR,
	PROFILE_FORMS
};

/* The kinds that have no size, in the order that the profiler prints them. */
enum profile_other {
	PROFILE_WAIT,
	PROFILE_NOTIFY_WAIT,
	PROFILE_BARRIER,
	PROFILE_FENCE,
	PROFILE_ALL_FENCE,
	PROFILE_RMW,
	PROFILE_OTHERS
};

enum profile_table {
	PROFILE_TABLE_ALL,
	PROFILE_TABLE_CONTIGUOUS,
	PROFILE_TABLE_NONCONTIGUOUS,
	PROFILE_TABLE_NB_CONTIGUOUS,
	PROFILE_TABLE_NB_NONCONTIGUOUS,
	PROFILE_TABLES
};

/* As in "get", "nonblocking strided", "ARMCI_Wait" and "nonblocking contiguous". */
extern const char *const profile_op_names[PROFILE_OPS];
extern const char *const profile_form_names[PROFILE_FORMS];
extern const char *const profile_other_names[PROFILE_OTHERS];
extern const char *const profile_table_names[PROFILE_TABLES];

struct profile_tally {
	uint64_t calls, timed; /* `time_ns` is of those whose start and end were both seen */
	double time_ns;
};

/* A strided or a vector transfer. What was not observed is UNKNOWN or NULL. */
struct profile_call {
	int64_t start_ns, time_ns, bytes;
	char *shape; /* the trace's text, unchecked */
	int peer;
	uint8_t form, op, size_class;
};

struct profile_process {
	uint32_t number;
	int pid, world_rank; /* or UNKNOWN */
	char *host;	     /* or NULL */
	/* Only the cells that are used take memory. Read them with armci_profile_cell(). */
	struct table transfers;
	struct profile_tally others[PROFILE_OTHERS];
	/* By size class, form and op, then by start. Empty unless `keeps_calls`. */
	VECTOR(struct profile_call) calls;
	uint64_t counted; /* the calls in all of its tallies */
};

struct armci_profile {
	/* Those with a counted call, by world rank. It holds after armci_profile_finish(). */
	VECTOR(struct profile_process *) processes;
	uint64_t untimed;   /* counted, but without a time */
	uint64_t unsized;   /* transfers that are left out because their bytes are not known */
	uint64_t uncounted; /* calls of none of the 24 kinds, such as ARMCI_WaitAll */

	struct selection selection;
	bool keeps_calls; /* the only thing that makes memory grow with the trace */
	struct table by_number;
};

/* ARMCI's calls have no communicator, so a selection that names one has none of them. */
struct armci_profile armci_profile_new(struct selection selection, bool keeps_calls);

/* A sink's function; `context` is a `struct armci_profile`. */
void armci_profile_add(void *context, struct event event);

void armci_profile_finish(struct armci_profile *profile);
void armci_profile_free(struct armci_profile *profile);

/* One kind of transfer in one size class. */
struct profile_tally armci_profile_kind(const struct profile_process *process,
					enum profile_form form, enum profile_op op, int size_class);

/* The sum of the kinds that a table puts together. */
struct profile_tally armci_profile_cell(const struct profile_process *process,
					enum profile_table table, enum profile_op op,
					int size_class);

#endif
