#include "libs/mpi/objects.h"

#include "libs/as_probe.h"
#include "libs/mpi/open_mpi.h"
/* After the above. */
#include "../bpf/mpi_objects.bpf.h"

enum { MOST_COMMS = 4096, MPICH_OWN_CONTEXT_BITS = 15 };

struct mpi_objects mpi_objects_new(const struct mpi_build *build, const struct memory *memory,
				   uint64_t code_base)
{
	struct mpi_objects objects = { build, memory, build->layout };

	objects.layout.code_base = code_base;
	return objects;
}

struct mpi_comm mpi_objects_comm(struct mpi_objects *objects, uint64_t handle)
{
	struct mpi_comm comm = { .nranks = 0 };

	probed_memory = objects->memory;
	read_comm(&objects->layout, handle, false, &comm);
	return comm;
}

int64_t mpi_objects_type_size(const struct mpi_objects *objects, uint64_t handle)
{
	probed_memory = objects->memory;
	return type_size(&objects->layout, handle);
}

/* An object starts with its own code and a count of references. Returns false past the last. */
static bool add_pooled(const struct mpi_layout *at, uint32_t code, address_list *handles)
{
	uint64_t object = mpich_object(at, &at->comms, code);

	if (handles->count == MOST_COMMS || PEEK(uint32_t, object) != code)
		return false;
	/* MPICH makes communicators for itself too, for each node. */
	if (PEEK(int32_t, object + sizeof(code)) > 0 &&
	    !(PEEK(uint32_t, object + at->comm_context) & MPICH_OWN_CONTEXT_BITS))
		vector_push(handles, at->flavor == MPI_MPICH ? code : object);
	return true;
}

static void list_pooled(const struct mpi_layout *at, address_list *handles)
{
	enum { BLOCK = 1 << 12, MOST_BLOCKS = 16 };
	uint32_t direct = (uint32_t)MPICH_DIRECT << 30 | MPICH_COMM << 26;
	uint32_t indirect = (uint32_t)MPICH_INDIRECT << 30 | MPICH_COMM << 26;

	add_pooled(at, MPICH_WORLD, handles);
	for (uint32_t i = 0; i < BLOCK && add_pooled(at, direct + i, handles);)
		i++;
	for (uint32_t block = 0; block < MOST_BLOCKS; block++)
		for (uint32_t i = 0;
		     i < BLOCK && add_pooled(at, indirect + block * BLOCK + i, handles);)
			i++;
}

void mpi_objects_list_comms(const struct mpi_objects *objects, address_list *handles)
{
	const struct mpi_layout *at = &objects->layout;

	probed_memory = objects->memory;
	if (at->flavor == MPI_OPEN_MPI)
		open_mpi_list_comms(objects->memory, locate(at, &objects->build->comm_table),
				    MOST_COMMS, handles);
	else if (at->flavor != MPI_UNFAMILIAR)
		list_pooled(at, handles);
}
