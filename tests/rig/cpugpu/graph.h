/* Graphs: work that is recorded once and queued again by each launch. */
#ifndef CPUGPU_GRAPH_H
#define CPUGPU_GRAPH_H

#include "stream.h"

struct graph {
	uint64_t id;
	bool capturing;
	struct nodes nodes; /* each comes after those that it depends on */
	struct destructor *destructors;
	struct stream *host_lane, *last_stream;
};

/* Host functions have a thread of their own, so that they run ahead of the kernels, as in CUDA. */
enum lane { ON_DEVICE, ON_HOST, WITH_DEPENDENCIES };

/* What a node does at each launch: `enqueue` puts its work on a stream. */
struct action {
	enum lane lane;
	void (*enqueue)(struct stream *stream, void *argument);
	void *argument;
};

void nodes_add(struct nodes *set, struct node *const *items, size_t count);

struct graph *graph_create(void);
struct node *graph_add(struct graph *graph, struct action action, struct node *const *dependencies,
		       size_t count);
void graph_add_dependency(struct node *node, struct node *dependency);
void graph_on_destroy(struct graph *graph, void (*destroy)(void *), void *argument);

/* A copy that lasts as long as the graph. */
void *graph_keep(struct graph *graph, const void *data, size_t size);

#endif
