/* A process's communicators, each of which is known by its bootstrap. */
#ifndef LIBS_MSCCLPP_COMMS_H
#define LIBS_MSCCLPP_COMMS_H

#include "libs/mscclpp/build.h"

enum { MSCCLPP_MOST_CORES = 8 };

struct mscclpp_comms {
	/* One for each file that defines TcpBootstrap, with its vtable's address in the process. */
	struct mscclpp_bootstrap_layout cores[MSCCLPP_MOST_CORES];
	size_t core_count;
	struct table known;
	bool lost_count;
};

struct mscclpp_comms mscclpp_comms_new(void);

void mscclpp_comms_add_core(struct mscclpp_comms *comms, struct mscclpp_bootstrap_layout layout,
			    uint64_t code_base);

/* Sets `rank` and `nranks`. Returns false, and sets nothing, unless it is a TcpBootstrap. */
bool mscclpp_comms_place(const struct mscclpp_comms *comms,
			 const struct mscclpp_bootstrap *bootstrap, struct span *span);

/* The same for one that has been initialised, which also gives `comm` and, if asked, `index`. */
void mscclpp_comms_describe(struct mscclpp_comms *comms, const struct source *source,
			    const struct mscclpp_bootstrap *bootstrap, bool is_counted,
			    struct span *span);

void mscclpp_comms_free(struct mscclpp_comms *comms);

#endif
