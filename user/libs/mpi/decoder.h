/* Turns MPI's records into spans. `struct library` describes these functions. */
#ifndef LIBS_MPI_DECODER_H
#define LIBS_MPI_DECODER_H

#include "libs/library.h"

void *mpi_decoder_new(const struct build *build, struct source *source);
bool mpi_decode(void *decoder, const struct record_header *header, size_t bytes);
void mpi_decoder_cut(void *context, struct cut cut);
void mpi_decoder_drop_steps(void *context);
void mpi_decoder_free(void *context);

#endif
