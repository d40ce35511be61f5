/* Tells the trace what the call sites are that the decoders have numbered. */
#ifndef CAPTURE_CALL_SITES_H
#define CAPTURE_CALL_SITES_H

#include "capture/lookup.h"
#include "libs/source.h"

enum { MOST_LOOKUPS = 4 };

struct call_sites {
	struct timeline *timeline;
	pid_t owner; /* a forked copy has none of the descriptors */
	struct table files;
	VECTOR(struct process_sites *) processes;
	struct lookup lookups[MOST_LOOKUPS];
};

/* It must not move once it has a process. */
struct call_sites call_sites_new(struct timeline *timeline);

/* `origins` must last until call_sites_leave(), and `process` until call_sites_note_end(). */
struct process_sites *call_sites_join(struct call_sites *sites, const struct process *process,
				      struct origins *origins);

/* It has loaded or unloaded code. */
void call_sites_note_change(struct process_sites *process);

void call_sites_note_end(struct process_sites *process);

/* Its last record has been decoded. */
void call_sites_leave(struct process_sites *process);

/* Starts lookups and delivers what they have found, with no wait. Call it after each drain. */
void call_sites_tick(struct call_sites *sites);

/* Delivers every site, after a short wait for those that are being looked up. */
void call_sites_settle(struct call_sites *sites);

/* Every process must have left. */
void call_sites_free(struct call_sites *sites);

#endif
