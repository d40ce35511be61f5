/* What memory and stacks show of MSCCL++: its last error, and threads in its bootstrap. */
#ifndef LIBS_MSCCLPP_STATE_H
#define LIBS_MSCCLPP_STATE_H

#include "libs/reading.h"

void mscclpp_read_state(struct reading *reading);

#endif
