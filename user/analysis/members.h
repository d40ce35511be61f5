/* Who each process is, and which make up each communicator. Its events may come in any order. */
#ifndef ANALYSIS_MEMBERS_H
#define ANALYSIS_MEMBERS_H

#include "model/trace.h"
#include "util/table.h"
#include "util/vector.h"

struct known_process {
	uint32_t number;
	int pid, world_rank;
	char *host, *command, *pod;
};

struct member {
	int rank, nranks, device;
	uint32_t process;
};

struct known_comm {
	uint64_t id;
	char lib[WORD_BYTES], name[64];
	/* A rank is here more than once if several traces cover its process. */
	VECTOR(struct member) members;

	bool settled;
	char *description;
};

struct members {
	struct table processes, comms;
};

struct members members_new(void);
void members_add_process(struct members *members, const struct trace_process *process);
void members_add_comm(struct members *members, const struct trace_comm *event);
void members_free(struct members *members);

/* Ask the rest only after the last event. What is not known is NULL. */

const struct known_process *members_process(const struct members *members, uint32_t number);

/* With its members in the order of their ranks. */
const struct known_comm *members_comm(struct members *members, uint64_t id);

const struct member *members_at(struct members *members, uint64_t id, int64_t rank);

/* The communicator's world ranks, if every one of its ranks is known to be a different one. */
const char *members_of(struct members *members, uint64_t id);

/* What people call a process: its world rank, or else "HOST/PID". */
struct label {
	int world_rank; /* or UNKNOWN */
	char text[96];
};

struct label members_label(const struct members *members, uint32_t number);

/* For a rank that was not traced, it gives the rank and the communicator. */
struct label members_label_at(struct members *members, uint64_t id, int64_t rank);

struct label label_of_world_rank(int world_rank);

/* By world rank; the others come last. */
int label_compare(const struct label *a, const struct label *b);

#endif
