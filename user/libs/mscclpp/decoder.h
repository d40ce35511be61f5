/* Turns one process's MSCCL++ records into spans. See `struct library` for the contract. */
#ifndef LIBS_MSCCLPP_DECODER_H
#define LIBS_MSCCLPP_DECODER_H

#include "libs/library.h"

void *mscclpp_decoder_new(const struct build *build, struct source *source);
bool mscclpp_decode(void *opaque, const struct record_header *record, size_t bytes);
void mscclpp_decoder_cut(void *opaque, struct cut cut);
void mscclpp_decoder_free(void *opaque);

#endif
