/* A snapshot in which nothing moved shows an idle job only if all work would have shown. */
#ifndef DIAGNOSIS_BLIND_SPOTS_H
#define DIAGNOSIS_BLIND_SPOTS_H

#include "diagnosis/diagnosis.h"

/* If nothing was found, says where progress is invisible. */
void note_blind_spots(struct diagnosis *diagnosis);

#endif
