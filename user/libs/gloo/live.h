/* A process's groups, and the collectives and transfers that its threads are in. */
#ifndef LIBS_GLOO_LIVE_H
#define LIBS_GLOO_LIVE_H

#include "libs/reading.h"

void gloo_add_landmarks(struct build *build, const struct binary *binary,
			const symbol_list *symbols);

void gloo_read_state(struct reading *reading);

#endif
