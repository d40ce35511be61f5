/* Names a process's communicators as their other members do, and counts their collectives. */
#ifndef LIBS_MPI_COMMS_H
#define LIBS_MPI_COMMS_H

#include "libs/source.h"
#include "mpi_records.h"

struct mpi_comms {
	struct source *source;
	struct table known;   /* by context and members */
	struct table objects; /* the communicators of windows and messages, by handle */
	bool from_start;      /* no call has been missed since MPI_Init */
	bool lost_count;
};

struct mpi_comms mpi_comms_new(struct source *source);

/* Gives the span what is known of the communicator. */
void mpi_comms_describe(struct mpi_comms *comms, const struct mpi_comm *comm, struct span *span);

/* Gives a collective its position. */
void mpi_comms_count(struct mpi_comms *comms, const struct mpi_comm *comm, struct span *span);

void mpi_comms_add_object(struct mpi_comms *comms, uint64_t handle, const struct mpi_comm *comm);

/* Its `nranks` is 0 if the object's making was not seen. */
struct mpi_comm mpi_comms_owner_of(const struct mpi_comms *comms, uint64_t handle);

void mpi_comms_forget_object(struct mpi_comms *comms, uint64_t handle);

/* Forgets all that a missed call could have changed. */
void mpi_comms_note_loss(struct mpi_comms *comms);

void mpi_comms_count_afresh(struct mpi_comms *comms);
void mpi_comms_free(struct mpi_comms *comms);

#endif
