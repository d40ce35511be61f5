/* Turns one process's NCCL records into spans. See `struct library` for the contract. */
#ifndef LIBS_NCCL_DECODER_H
#define LIBS_NCCL_DECODER_H

#include "libs/library.h"

void *nccl_decoder_new(const struct build *build, struct source *source);
bool nccl_decode(void *context, const struct record_header *header, size_t bytes);
void nccl_decoder_tick(void *context, int64_t now_ns);
struct sampled nccl_decoder_sample(void *context, const struct memory *memory);
void nccl_decoder_cut(void *context, struct cut cut);
void nccl_decoder_free(void *context);

#endif
