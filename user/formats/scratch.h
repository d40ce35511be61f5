/* A temporary file that has no name, and so never outlives commbpf. */
#ifndef FORMATS_SCRATCH_H
#define FORMATS_SCRATCH_H

#include <stdio.h>

#include "util/base.h"

/* The stream is for writing, and its descriptor can be read too. Returns NULL on failure. */
FILE *scratch_open(struct error *error);

/* Sets the error for a use of it that failed with this errno. */
bool scratch_fail(int cause, struct error *error);

#endif
