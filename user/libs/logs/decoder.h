/* Turns log records into the trace's lines. These are for struct library, with a log_build. */
#ifndef LIBS_LOGS_DECODER_H
#define LIBS_LOGS_DECODER_H

#include "libs/library.h"

void *log_decoder_new(const struct build *build, struct source *source);
bool log_decode(void *decoder, const struct record_header *header, size_t bytes);
void log_decoder_cut(void *decoder, struct cut cut);
void log_decoder_free(void *decoder);

#endif
