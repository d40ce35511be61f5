/* The calls that a process's threads are in. */
#ifndef LIBS_ARMCI_STATE_H
#define LIBS_ARMCI_STATE_H

#include "libs/reading.h"

void armci_read_state(struct reading *reading);

#endif
