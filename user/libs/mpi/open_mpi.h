/* Open MPI's objects, each of which gives the name and the size of its class and of its parents. */
#ifndef LIBS_MPI_OPEN_MPI_H
#define LIBS_MPI_OPEN_MPI_H

#include "target/machine.h"
#include "target/memory.h"

void open_mpi_list_comms(const struct memory *memory, uint64_t table, size_t most,
			 address_list *comms);

/* Moves with every receive that is posted on the communicator. 0 unless the ob1 layer is in use. */
uint64_t open_mpi_count_receives(const struct memory *memory, uint64_t comm);

/* One of ob1's sends or receives. Collectives are made of these too. */
struct open_mpi_request {
	uint64_t comm, type, count;
	int32_t peer, tag;
	bool receives;
	uint64_t waiter;  /* the address of what a thread sleeps or spins on for it, or 0 */
	uint64_t counter; /* differs from one message to the next, and as its data moves */
};

/* Returns false unless `address` is a request that has yet to complete. */
bool open_mpi_read_pending(const struct memory *memory, uint64_t address,
			   struct open_mpi_request *request);

#endif
