/* What NCCL's memory and threads show of a job. */
#ifndef LIBS_NCCL_STATE_H
#define LIBS_NCCL_STATE_H

#include "libs/nccl/build.h"
#include "libs/reading.h"

/* Finds the variables and the functions that a reading starts from. */
void nccl_examine_state(const struct binary *binary, struct nccl_build *build);

void nccl_read_state(struct reading *reading);

#endif
