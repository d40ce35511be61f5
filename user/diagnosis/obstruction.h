/* Finds where the data stops in a collective or a transfer that all its ranks have launched. */
#ifndef DIAGNOSIS_OBSTRUCTION_H
#define DIAGNOSIS_OBSTRUCTION_H

#include "diagnosis/waits.h"

/* Sets the wait's targets, block and obstruction, as far as proxy ops show them. */
void find_obstruction(const struct scene *scene, struct wait *wait);

/* The same, if a rank is stuck sending what its peer has no op for. Returns whether one is. */
bool find_unwanted_data(const struct scene *scene, struct wait *wait);

/* Whether a GPU of the actor's host is seen to have run the wait's kernel. */
bool host_has_begun(const struct scene *scene, const struct wait *wait, const struct actor *actor);

/* The peer's proxy op at the other end of this one, or NULL. */
const struct block *counterpart_of(const struct scene *scene, const struct block *op);

/*
 * Ranks of one host reach each other with no proxy op, so one of the others there may be what
 * holds a target up. Adds them to the targets, and returns whether there are any.
 */
bool add_hidden_neighbours(const struct scene *scene, struct wait *wait, const struct seat *seat);

#endif
