#ifndef LIBS_MPI_STARTUP_H
#define LIBS_MPI_STARTUP_H

#include "libs/library.h"

extern const struct library mpi_startup_library;

#endif
