#ifndef LIBS_MPI_MPI_H
#define LIBS_MPI_MPI_H

#include "libs/library.h"

extern const struct library mpi_library;

#endif
