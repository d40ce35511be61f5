/* Turns the hits of a start-up's probes into spans, whatever the library. */
#ifndef LIBS_PHASES_H
#define LIBS_PHASES_H

#include "libs/phase_plan.h"

/* These fill in a `struct library`, whose own decoder_new() knows the build's plan. */
const void *phases_probes(size_t *bytes);
void *phases_decoder_new(const struct phase_plan *plan, const struct phase_build *build,
			 struct source *source);
bool phases_decode(void *context, const struct record_header *header, size_t bytes);
void phases_cut(void *context, struct cut cut);
void phases_decoder_free(void *decoder);

#endif
