/* Makes a rank's communicators, in each of the ways that NCCL offers. */
#ifndef JOB_JOIN_H
#define JOB_JOIN_H

#include <stdatomic.h>

#include "nccl.h"

/* In memory that the ranks share. */
struct meeting {
	struct unique_id id;
	atomic_int id_published;
	atomic_int joining, splitting; /* count the ranks that are about to call NCCL, or have */
};

struct nccl_comm *join_world(const struct options *options, struct meeting *meeting, int rank);
struct nccl_comm *join_part(const struct options *options, struct meeting *meeting, int rank,
			    struct nccl_comm *world);

#endif
