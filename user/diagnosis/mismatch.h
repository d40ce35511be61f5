/* Finds each communicator's first collective for which its ranks passed different things. */
#ifndef DIAGNOSIS_MISMATCH_H
#define DIAGNOSIS_MISMATCH_H

#include "diagnosis/scene.h"

/* Also enters them in the scene, since they explain a hang. */
void find_mismatches(struct scene *scene);

#endif
