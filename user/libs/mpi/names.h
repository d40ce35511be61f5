#ifndef LIBS_MPI_NAMES_H
#define LIBS_MPI_NAMES_H

#include <stdint.h>

#include "mpi_functions.h"

/* Both take a function's number, and return text that lasts. */
const char *mpi_name(uint16_t number);

/* NULL unless the function is itself one transfer. */
const char *mpi_op(uint16_t number);

#endif
