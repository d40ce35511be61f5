/* A process's communicators, and the calls that its threads are in. */
#ifndef LIBS_MPI_STATE_H
#define LIBS_MPI_STATE_H

#include "libs/reading.h"

void mpi_add_landmarks(const struct binary *binary, struct build *build);

void mpi_read_state(struct reading *reading);

#endif
