#include "graph.h"

#include <stdatomic.h>
#include <string.h>

#include "util.h"

struct node {
	struct action action;
	struct nodes dependencies;
	size_t position;
	struct mark done; /* in the latest launch */
};

struct destructor {
	void (*destroy)(void *);
	void *argument;
	struct destructor *next;
};

void nodes_add(struct nodes *set, struct node *const *items, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		size_t at = 0;

		while (at < set->count && set->items[at] != items[i])
			at++;
		if (at < set->count)
			continue;
		set->items = must(reallocarray(set->items, at + 1, sizeof(struct node *)));
		set->items[set->count++] = items[i];
	}
}

struct graph *graph_create(void)
{
	static atomic_ulong graphs;
	struct graph *graph = must(malloc(sizeof(*graph)));

	*graph = (struct graph){ .id = ++graphs, .host_lane = cpugpu_stream_create() };
	return graph;
}

struct node *graph_add(struct graph *graph, struct action action, struct node *const *dependencies,
		       size_t count)
{
	struct node *node = must(malloc(sizeof(*node)));

	*node = (struct node){ .action = action, .position = graph->nodes.count };
	nodes_add(&node->dependencies, dependencies, count);
	nodes_add(&graph->nodes, &node, 1);
	return node;
}

void graph_add_dependency(struct node *node, struct node *dependency)
{
	if (dependency->position >= node->position)
		die("a dependency on a later node is not simulated");
	nodes_add(&node->dependencies, &dependency, 1);
}

void graph_on_destroy(struct graph *graph, void (*destroy)(void *), void *argument)
{
	struct destructor *destructor = must(malloc(sizeof(*destructor)));

	*destructor = (struct destructor){ destroy, argument, graph->destructors };
	graph->destructors = destructor;
}

void *graph_keep(struct graph *graph, const void *data, size_t size)
{
	void *copy = memcpy(must(malloc(size)), data, size);

	graph_on_destroy(graph, free, copy);
	return copy;
}

static struct stream *lane_of(const struct graph *graph, const struct node *node,
			      struct stream *stream)
{
	if (node->action.lane != WITH_DEPENDENCIES)
		return node->action.lane == ON_HOST ? graph->host_lane : stream;
	for (size_t i = 0; i < node->dependencies.count; i++)
		if (node->dependencies.items[i]->done.stream != graph->host_lane)
			return stream;
	return graph->host_lane;
}

/* All of the graph follows the stream's earlier work and precedes its later work. */
void cpugpu_graph_launch(struct graph *graph, struct stream *stream)
{
	stream_wait_for(graph->host_lane, stream_mark(stream));
	for (size_t n = 0; n < graph->nodes.count; n++) {
		struct node *node = graph->nodes.items[n];
		struct stream *lane = lane_of(graph, node, stream);

		for (size_t i = 0; i < node->dependencies.count; i++)
			if (node->dependencies.items[i]->done.stream != lane)
				stream_wait_for(lane, node->dependencies.items[i]->done);
		node->action.enqueue(lane, node->action.argument);
		node->done = stream_mark(lane);
	}
	stream_wait_for(stream, stream_mark(graph->host_lane));
	graph->last_stream = stream;
}

/* The struct is never freed, since streams and events may still point to it. */
static void release(void *argument)
{
	struct graph *graph = argument;

	for (struct destructor *first; (first = graph->destructors); free(first)) {
		graph->destructors = first->next;
		first->destroy(first->argument);
	}
	for (size_t n = 0; n < graph->nodes.count; n++) {
		free(graph->nodes.items[n]->dependencies.items);
		free(graph->nodes.items[n]);
	}
	free(graph->nodes.items);
	stream_destroy(graph->host_lane);
}

void cpugpu_graph_destroy(struct graph *graph)
{
	if (graph->last_stream)
		stream_submit(graph->last_stream, release, graph);
	else
		release(graph);
}
