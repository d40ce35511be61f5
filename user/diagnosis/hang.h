/* Follows the waits of a job that has stopped to their cause: a hang, an exit or a deadlock. */
#ifndef DIAGNOSIS_HANG_H
#define DIAGNOSIS_HANG_H

#include "diagnosis/scene.h"

/* Call it after find_mismatches(). */
void find_hangs(struct scene *scene);

#endif
