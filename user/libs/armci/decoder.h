/* Turns one process's ARMCI records into spans. See struct library; free() releases a decoder. */
#ifndef LIBS_ARMCI_DECODER_H
#define LIBS_ARMCI_DECODER_H

#include "libs/library.h"

void *armci_decoder_new(const struct build *build, struct source *source);
bool armci_decode(void *opaque, const struct record_header *record, size_t bytes);
void armci_decoder_cut(void *opaque, struct cut cut);

#endif
