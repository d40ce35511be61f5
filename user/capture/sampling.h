/* Reads from the targets' memory what would otherwise take a trap at every step. */
#ifndef CAPTURE_SAMPLING_H
#define CAPTURE_SAMPLING_H

#include "capture/targets.h"

/* Call it just after draining the rings. Returns the pause until the next time, in milliseconds. */
int sampling_pass(struct targets *targets);

#endif
