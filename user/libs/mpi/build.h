/* All that differs from one build of MPI to the next. */
#ifndef LIBS_MPI_BUILD_H
#define LIBS_MPI_BUILD_H

#include "libs/library.h"
#include "mpi_records.h"

struct mpi_build {
	struct build base;
	struct mpi_layout layout;
	struct mpi_place comm_table; /* Open MPI's */
};

bool mpi_examine(const struct binary *binary, enum detail detail, struct build *base,
		 struct error *error);

/* Sets the build's layout and version. Leaves it MPI_UNFAMILIAR if its getters cannot be read. */
void mpi_learn_layout(const struct binary *binary, struct mpi_build *build);

#endif
