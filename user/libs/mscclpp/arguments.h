/* What a call's arguments say of the work that it does or launches. */
#ifndef LIBS_MSCCLPP_ARGUMENTS_H
#define LIBS_MSCCLPP_ARGUMENTS_H

#include "libs/mscclpp/functions.h"

/*
 * Sets the span's op, size, type, root, peer and tag, after its `nranks` if that is known.
 * `algo` gets the algorithm's name as a word, or "".
 */
void mscclpp_describe(const struct mscclpp_function *function, const struct mscclpp_entry *entry,
		      struct span *span, char algo[WORD_BYTES]);

#endif
