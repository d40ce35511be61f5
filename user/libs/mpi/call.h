/* One MPI call, from its entry to its exit. */
#ifndef LIBS_MPI_CALL_H
#define LIBS_MPI_CALL_H

#include "libs/frames.h"
#include "libs/mpi/comms.h"
#include "libs/mpi/names.h"
#include "libs/mpi/requests.h"

struct mpi_decoder {
	struct frame_owner owner;
	const struct mpi_layout *layout;
	struct mpi_comms comms;
	struct mpi_requests requests;
	struct mpi_call *spare; /* one that has ended, for the next to use; or NULL */
	bool polled_in_vain;	/* in the call that ended last */
};

struct mpi_bytes {
	uint8_t *data;
	size_t count;
};

struct mpi_call {
	struct frame frame;
	const struct mpi_function *function;
	struct mpi_comm comm;
	struct mpi_part parts[2];
	struct mpi_bytes arrays[MPI_ARRAYS];
	VECTOR(struct mpi_transfer *) claimed; /* for each of its requests, or NULL */
};

/* Zero if there is no such request. */
uint64_t mpi_call_request(const struct mpi_decoder *decoder, const struct mpi_call *call,
			  size_t index);

/* Delivers all that the call's end gives. `exit` is NULL if it was not seen to return. */
void mpi_call_end(struct mpi_decoder *decoder, struct mpi_call *call,
		  const struct mpi_exit_record *exit);

#endif
