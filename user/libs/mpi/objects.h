/* What lies behind a handle, read from outside. */
#ifndef LIBS_MPI_OBJECTS_H
#define LIBS_MPI_OBJECTS_H

#include "libs/mpi/build.h"
#include "target/machine.h"
#include "target/memory.h"

struct mpi_objects {
	const struct mpi_build *build;
	const struct memory *memory;
	struct mpi_layout layout; /* with what this process has shown of it */
};

struct mpi_objects mpi_objects_new(const struct mpi_build *build, const struct memory *memory,
				   uint64_t code_base);

/* Its `nranks` is 0 if it cannot be read, or joins two groups. */
struct mpi_comm mpi_objects_comm(struct mpi_objects *objects, uint64_t handle);

/* Or UNKNOWN. */
int64_t mpi_objects_type_size(const struct mpi_objects *objects, uint64_t handle);

/* Appends the handles of the live communicators. */
void mpi_objects_list_comms(const struct mpi_objects *objects, address_list *handles);

#endif
