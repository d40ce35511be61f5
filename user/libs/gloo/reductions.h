/* Gloo is told only an element's size. A function such as gloo::sum<float> shows its type. */
#ifndef LIBS_GLOO_REDUCTIONS_H
#define LIBS_GLOO_REDUCTIONS_H

#include "model/span.h"
#include "target/binary.h"

enum { GLOO_MOST_REDUCTIONS = 64 };

struct gloo_reductions {
	struct gloo_reduction {
		uint64_t file_offset;
		char dtype[WORD_BYTES]; /* or "", if it serves more than one type */
	} entries[GLOO_MOST_REDUCTIONS];
};

void gloo_list_reductions(struct gloo_reductions *reductions, const struct binary *binary,
			  const symbol_list *symbols);

/* Returns NULL unless the function there is known. */
const char *gloo_reduction_dtype(const struct gloo_reductions *reductions, uint64_t file_offset);

#endif
