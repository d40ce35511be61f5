/* Finds a process's communicators, of which NCCL keeps a list only from 2.24. */
#ifndef LIBS_NCCL_CENSUS_H
#define LIBS_NCCL_CENSUS_H

#include "libs/nccl/build.h"
#include "libs/reading.h"
#include "target/machine.h"

bool nccl_is_comm(const struct nccl_layout *at, const struct memory *memory, uint64_t address);

/* Adds it unless it is there already, or there are too many. */
void nccl_add_comm(address_list *comms, uint64_t address);

/* Returns false unless it has added all. `has_threads` is whether one was seen in NCCL. */
bool nccl_take_census(struct reading *reading, bool has_threads, enum coverage coverage,
		      address_list *comms);

#endif
