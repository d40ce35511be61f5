/* The CUDA calls with which NCCL inspects a capture and edits its graph. */
#include <string.h>

#include "capture.h"
#include "layout.h"
#include "runtime.h"
#include "symbols.h"
#include "util.h"

static int get_capture_status(struct stream *stream, int *status)
{
	*status = capture_of(stream) != NULL;
	return OK;
}

static int get_capture_with_edges(struct stream *stream, int *status, uint64_t *id,
				  struct graph **graph, struct node ***tips, void **edges,
				  size_t *count)
{
	const struct capture *capture = capture_of(stream);

	*status = capture != NULL;
	if (!capture)
		return OK;
	if (id)
		*id = capture->graph->id;
	if (graph)
		*graph = capture->graph;
	if (tips)
		*tips = capture->tips.items;
	if (edges)
		*edges = NULL;
	if (count)
		*count = capture->tips.count;
	return OK;
}

static int get_capture(struct stream *stream, int *status, uint64_t *id, struct graph **graph,
		       struct node ***tips, size_t *count)
{
	return get_capture_with_edges(stream, status, id, graph, tips, NULL, count);
}

static int update_tips(struct stream *stream, struct node **nodes, size_t count, unsigned replace)
{
	struct capture *capture = capture_of(stream);
	struct nodes tips = { 0 };

	if (!capture)
		return INVALID_VALUE;
	if (!replace)
		nodes_add(&tips, capture->tips.items, capture->tips.count);
	nodes_add(&tips, nodes, count);
	free(capture->tips.items);
	capture->tips = tips;
	return OK;
}

static int update_tips_with_edges(struct stream *stream, struct node **nodes, UNUSED void *edges,
				  size_t count, unsigned replace)
{
	return update_tips(stream, nodes, count, replace);
}

static int add_dependencies(UNUSED struct graph *graph, struct node **from, struct node **to,
			    size_t count)
{
	for (size_t i = 0; i < count; i++)
		graph_add_dependency(to[i], from[i]);
	return OK;
}

static int add_dependencies_with_edges(struct graph *graph, struct node **from, struct node **to,
				       UNUSED void *edges, size_t count)
{
	return add_dependencies(graph, from, to, count);
}

static int add_record_node(struct node **node, struct graph *graph, struct node **dependencies,
			   size_t count, struct event *event)
{
	*node = graph_add(graph, record_action(event), dependencies, count);
	return OK;
}

static int add_wait_node(struct node **node, struct graph *graph, struct node **dependencies,
			 size_t count, struct event *event)
{
	*node = graph_add(graph, wait_action(event), dependencies, count);
	return OK;
}

static int add_host_node(struct node **node, struct graph *graph, struct node **dependencies,
			 size_t count, const struct call *call)
{
	*node = graph_add(graph, call_action(graph, ON_HOST, call->function, call->argument),
			  dependencies, count);
	return OK;
}

static int create_user_object(struct call **object, void *argument, void (*destroy)(void *))
{
	*object = must(malloc(sizeof(**object)));
	**object = (struct call){ destroy, argument };
	return OK;
}

/* NCCL always hands its only reference to the graph. */
static int retain_user_object(struct graph *graph, struct call *object)
{
	graph_on_destroy(graph, object->function, object->argument);
	free(object);
	return OK;
}

/* CUDA 13 dropped the suffixes, and gave the plain names the newest parameters. */
static bool is_cuda13(void)
{
	return HAS(prop_cuda12) && !symbols_find("cudaStreamGetCaptureInfo_v2_ptsz");
}

void *runtime_graph_function(const char *name)
{
	static const struct {
		const char *name;
		void *function, *in_cuda13;
	} functions[] = {
		{ "cudaGraphAddDependencies", add_dependencies, add_dependencies_with_edges },
		{ "cudaGraphAddDependencies_v2", add_dependencies_with_edges, NULL },
		{ "cudaGraphAddEventRecordNode", add_record_node, NULL },
		{ "cudaGraphAddEventWaitNode", add_wait_node, NULL },
		{ "cudaGraphAddHostNode", add_host_node, NULL },
		{ "cudaGraphRetainUserObject", retain_user_object, NULL },
		{ "cudaStreamGetCaptureInfo", get_capture_status, get_capture_with_edges },
		{ "cudaStreamGetCaptureInfo_v2", get_capture, NULL },
		{ "cudaStreamGetCaptureInfo_v3", get_capture_with_edges, NULL },
		{ "cudaStreamIsCapturing", get_capture_status, NULL },
		{ "cudaStreamUpdateCaptureDependencies", update_tips, update_tips_with_edges },
		{ "cudaStreamUpdateCaptureDependencies_v2", update_tips_with_edges, NULL },
		{ "cudaUserObjectCreate", create_user_object, NULL },
	};

	for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
		if (!strcmp(functions[i].name, name))
			return functions[i].in_cuda13 && is_cuda13() ? functions[i].in_cuda13
								     : functions[i].function;
	return NULL;
}
