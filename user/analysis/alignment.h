/* Lines up collectives that each rank has counted from the attach. */
#ifndef ANALYSIS_ALIGNMENT_H
#define ANALYSIS_ALIGNMENT_H

#include "model/span.h"
#include "util/table.h"
#include "util/vector.h"

struct collective {
	int64_t start_ns, end_ns;
	uint32_t op; /* a hash; 0 if the collective was not seen */
	bool synchronises;
};

struct aligned_rank {
	int64_t rank;
	int64_t shift; /* `index` plus this is the same on all ranks */

	bool has_index;
	size_t clock;
	VECTOR(struct collective) first; /* by index */
};

struct aligned_comm {
	uint64_t comm;
	char lib[WORD_BYTES];
	bool is_aligned;
	VECTOR(struct aligned_rank *) ranks; /* that were traced */
};

struct alignment {
	/* After alignment_finish(): those with several traced ranks, by id. */
	VECTOR(struct aligned_comm *) comms;

	struct table by_comm, by_rank;
	size_t kept;
};

struct alignment alignment_new(void);

void alignment_add(struct alignment *alignment, const struct span *span);

void alignment_finish(struct alignment *alignment);
void alignment_free(struct alignment *alignment);

#endif
