/* Gives each library of each process a tap, as they come and go, and tells the trace of them. */
#ifndef CAPTURE_TARGETS_H
#define CAPTURE_TARGETS_H

#include "capture/call_sites.h"
#include "capture/guard.h"
#include "capture/kernel.h"
#include "capture/rings.h"
#include "capture/taps.h"
#include "capture/traps.h"
#include "target/family.h"
#include "target/hold.h"

struct file_id {
	uint64_t device, inode;
	const struct library *library;
};

/* A process's account with a budget. */
struct purse {
	double credit_ns;
	int64_t earned_until_ns;
	int64_t waste_ns, taps; /* summed over those that are live */
};

/* A process from one exec to the next, if it uses a library. */
struct target {
	struct relative *relative; /* NULL once it has ended */
	struct trace_process description;
	struct commons commons;
	struct process_sites *sites;
	uint32_t ring;
	bool inherited; /* it is a fork of another target, as a data loader's worker is */
	bool warned, warned_of_sites;
	VECTOR(struct file_id) files;
	size_t tap_count;
	struct purse purse;
};

struct targets {
	struct kernel kernel;
	struct traps traps;
	struct guard *guard;  /* only under a budget */
	struct purse advance; /* what a new process starts with */
	struct family family;
	struct inventory inventory;
	struct call_sites sites;
	struct probes *probes; /* by library */
	struct rings *rings;
	struct timeline *timeline;

	struct tap *taps[MAX_TAPS];
	struct target *owners[MAX_TAPS];
	size_t tap_limit; /* no tap has this number or a higher one */
	size_t ring_users[MAX_RINGS];
	uint32_t announced;

	/* Why something was left out, since the caller last emptied it. */
	VECTOR(struct error) omissions;
	struct trace_end retired; /* the losses of the taps that have been freed */
};

/* `targets` is zeroed but for `rings` and `timeline`. Call targets_free() even if this fails. */
bool targets_open(struct targets *targets, const pid_list *roots, struct error *error);

/* Attaches the new taps. If one cannot be, it is dropped and this fails. */
bool targets_attach(struct targets *targets, struct error *error);

/* Opens a tap's next window, or stops it if its probes could not be placed again. */
void targets_resume(struct targets *targets, struct tap *tap);

/* Starts the taps that are attached. `held` is a process that has not run since it loaded them. */
void targets_start(struct targets *targets, const struct hold *hold, pid_t held);

/* Makes sure that the trace knows of the tap's process. */
void targets_announce(struct targets *targets, const struct tap *tap);

/* Stops the taps whose probes no longer fire, so that their windows claim nothing unseen. */
void targets_stop_blind(struct targets *targets);

/* Frees the taps that have ended and been detached. */
void targets_retire(struct targets *targets);

/* Goes on describing call sites. Call it after each drain. */
void targets_describe_sites(struct targets *targets);

size_t targets_count(const struct targets *targets);

void targets_free(struct targets *targets);

#define targets_for_each_tap(targets, tap) \
	for (size_t number_ = 0; number_ < (targets)->tap_limit; number_++) \
		if (((tap) = (targets)->taps[number_]))

#endif
