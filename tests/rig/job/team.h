/* A communicator with its buffers: calls the ops on it and verifies what they leave behind. */
#ifndef JOB_TEAM_H
#define JOB_TEAM_H

#include "nccl.h"

struct team {
	struct nccl_comm *comm;
	struct stream *stream;
	const struct dtype *dtype;
	int rank, size, root;
	size_t count; /* elements, as passed to NCCL */
	char *input;
	char *outputs[MAX_OPS]; /* one for each entry of the op list */
};

void team_init(struct team *team, const struct options *options, struct nccl_comm *comm,
	       struct stream *stream);
void team_call(const struct team *team, enum op op, char *output);

/* Exits if `output` is not what `op` should have produced. */
void team_verify_and_clear(const struct team *team, enum op op, char *output);

#endif
