/* The states in a snapshot, as tables and as JSON. */
#ifndef FORMATS_STATES_H
#define FORMATS_STATES_H

#include "formats/json.h"
#include "model/trace.h"
#include "util/vector.h"

struct state_owner {
	int pid, world_rank;
	char host[72];
};

/* Starts zeroed. It takes one trace, whose processes are numbered from 1 in their order. */
struct states {
	VECTOR(struct state_owner) owners;
	VECTOR(struct trace_state) states;
	VECTOR(struct trace_comm) comms;
	VECTOR(struct trace_log) logs;
};

/* A sink's function. The names of libraries must last. */
void states_add(void *context, struct event event);

bool states_show_progress(const struct states *states);

void states_print_text(const struct states *states, FILE *out);

/* Adds `states` and `last_warnings` to an open object. */
void states_put_json(const struct states *states, yajl_gen json);

void states_free(struct states *states);

#endif
