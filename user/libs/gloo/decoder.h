/* Gloo's side of the decoder functions in libs/library.h. */
#ifndef LIBS_GLOO_DECODER_H
#define LIBS_GLOO_DECODER_H

#include "libs/library.h"

void *gloo_decoder_new(const struct build *build, struct source *source);
bool gloo_decode(void *opaque, const struct record_header *record, size_t bytes);
void gloo_decoder_cut(void *opaque, struct cut cut);
void gloo_decoder_free(void *opaque);

#endif
