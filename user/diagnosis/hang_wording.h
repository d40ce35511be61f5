/* Makes the findings for waits whose cause has been found. */
#ifndef DIAGNOSIS_HANG_WORDING_H
#define DIAGNOSIS_HANG_WORDING_H

#include "diagnosis/waits.h"

/* `culprits` are some of the wait's targets. Unless `are_certain`, they are candidates. */
struct finding *word_absence(struct scene *scene, const struct wait *wait,
			     const actor_list *culprits, bool are_certain);
struct finding *word_exit(struct scene *scene, const struct wait *wait, const actor_list *culprits);

/* `unseen` are the targets that were traced, but not at the time or not closely enough. */
struct finding *word_untraced(struct scene *scene, const struct wait *wait,
			      const actor_list *unseen);

/* For a wait in which nobody is missing. */
struct finding *word_standstill(struct scene *scene, const struct wait *wait);

/* In a cycle, each actor is in its wait, and a target of the one before. */
struct link {
	struct actor *actor;
	struct wait *wait;
};

struct finding *word_deadlock(struct scene *scene, const struct link *cycle, size_t length);

/* "ranks 0-2 have waited for 12 s in allreduce 41 of nccl communicator ecdc (ranks 0-3)" */
const char *phrase_wait(struct scene *scene, const struct wait *wait);

const char *phrase_actors(struct scene *scene, const actor_list *actors);

#endif
