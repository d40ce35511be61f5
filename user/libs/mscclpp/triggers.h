/* The requests that a kernel leaves for MSCCL++'s proxy thread. */
#ifndef LIBS_MSCCLPP_TRIGGERS_H
#define LIBS_MSCCLPP_TRIGGERS_H

#include "libs/source.h"
#include "mscclpp_records.h"

void mscclpp_add_trigger(struct source *source, const struct mscclpp_trigger *trigger);

#endif
