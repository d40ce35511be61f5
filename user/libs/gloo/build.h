/* One file that holds Gloo's collectives, PyTorch's process group for them, or both. */
#ifndef LIBS_GLOO_BUILD_H
#define LIBS_GLOO_BUILD_H

#include "gloo_records.h"
#include "libs/gloo/reductions.h"
#include "libs/library.h"

struct gloo_build {
	struct build base;
	struct gloo_layout layout;
	bool readable[GLOO_COLLECTIVES]; /* its code agrees with its signature */
	struct gloo_reductions reductions;
};

bool gloo_is_in(const struct binary *binary);
bool gloo_examine(const struct binary *binary, enum detail detail, struct build *build,
		  struct error *error);

#endif
