/*
 * Where the phases of a library's start-up begin, and the probes that this takes in one build.
 * They lie at calls within the start-up's own functions, so they never fire once it is over.
 */
#ifndef LIBS_PHASE_PLAN_H
#define LIBS_PHASE_PLAN_H

#include "libs/library.h"
#include "phase_records.h"

enum phase_start {
	/* Each of these lasts until a later one in the plan starts. */
	PHASE_AT_ENTRY,
	PHASE_BEFORE,	      /* the callee is called */
	PHASE_AFTER,	      /* it has returned */
	PHASE_AFTER_NEXT,     /* so has the call through a pointer that follows it */
	PHASE_AT_JOB_HANDOFF, /* the callee is given the job, which may run on another thread */
	PHASE_AT_JOB,

	/* This is one call of the callee, and lies within whichever phases are open. */
	PHASE_AROUND,
};

struct phase_rule {
	const char *name;
	enum phase_start start;
	const char *callees[2]; /* either will do */
	const char *caller;	/* or NULL for all of the plan's functions */
	bool passes_comm;	/* as the first argument, and fit to be read */
};

struct phase_root {
	const char *name, *symbol;
	bool passes_ranks; /* its second argument is their number, and its third is the rank */
};

enum { MOST_PHASE_RULES = 64 };

/* Lists end with an entry that has no name. A C++ function is named without its parameters. */
struct phase_plan {
	const struct phase_root *roots;
	const struct phase_rule *rules;
	const char *const *functions; /* in which the rules' calls are looked for */
	const char *const *anchors;   /* the callers of these are such functions too */
	const char *job;	      /* takes the job, and does the rest of the start-up */
	int32_t in_progress;	      /* a root's result if its job is still to end, or 0 */
};

enum phase_role { PHASE_MARKER, PHASE_ENTRY, PHASE_EXIT, PHASE_JOB_ENTRY, PHASE_JOB_EXIT };

struct phase_site {
	uint64_t before, after; /* bits by rule */
	uint8_t role, root;
	bool is_echo; /* it comes straight after another, so the time between is that of a hit */
};

struct phase_build {
	struct build base;
	struct phase_layout layout;
	uint32_t plan;	/* the library's own numbering */
	uint64_t found; /* bits for the rules that have a site */
	struct phase_site sites[PHASE_SITES];
};

/* Fills in the sites of a build whose layout is set. Fails if no root can be probed. */
bool phase_plan_place(const struct phase_plan *plan, const struct binary *binary,
		      struct phase_build *build, struct error *error);

#endif
