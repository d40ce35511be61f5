/* Transfers that go on after the call that posted them. */
#ifndef LIBS_MPI_REQUESTS_H
#define LIBS_MPI_REQUESTS_H

#include "libs/mpi/abi.h"
#include "libs/source.h"

/* Only an exchange has two spans. */
struct mpi_transfer {
	struct span spans[2];
	size_t count;
};

struct mpi_requests {
	struct source *source;
	struct table pending, persistent; /* transfers, by handle */
};

struct mpi_requests mpi_requests_new(struct source *source);

bool mpi_is_receive(const struct span *transfer);

/* Delivers the spans as ending then. `status` may be NULL. */
void mpi_transfer_end(const struct source *source, struct mpi_transfer *transfer, struct cut cut,
		      const struct mpi_status *status);

/* Each of these takes over the transfer, which was allocated. */
void mpi_requests_post(struct mpi_requests *requests, uint64_t handle,
		       struct mpi_transfer *transfer);
void mpi_requests_define(struct mpi_requests *requests, uint64_t handle,
			 struct mpi_transfer *transfer);

/* Posts a copy of a persistent request, if its definition was seen. `call` has ended. */
void mpi_requests_start(struct mpi_requests *requests, uint64_t handle, const struct span *call);

/*
 * Hands a pending transfer, or NULL, to a call that may complete it. Another thread can be given
 * the same handle before that call has returned.
 */
struct mpi_transfer *mpi_requests_claim(struct mpi_requests *requests, uint64_t handle);

/* Delivers what is pending there with no end, and forgets any definition. */
void mpi_requests_drop(struct mpi_requests *requests, uint64_t handle);
void mpi_requests_drop_all(struct mpi_requests *requests);

#endif
