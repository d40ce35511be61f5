/* What each flavor's mpi.h fixes for all of its releases. */
#ifndef LIBS_MPI_ABI_H
#define LIBS_MPI_ABI_H

#include <stdbool.h>
#include <stdint.h>

#include "mpi_records.h"

/* Fills in those that the probes need, by the layout's flavor. */
void mpi_add_constants(struct mpi_layout *layout);

bool mpi_is_nobody(enum mpi_flavor flavor, int32_t peer);

/* A word such as "float64", or NULL if the type is derived or has none. */
const char *mpi_dtype(enum mpi_flavor flavor, uint32_t handle);

struct mpi_status {
	int32_t source, tag;
	int64_t bytes;
	bool cancelled;
};

struct mpi_status mpi_parse_status(enum mpi_flavor flavor, const uint8_t *data);

#endif
