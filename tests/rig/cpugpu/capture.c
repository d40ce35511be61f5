#include "capture.h"

#include <time.h>

#include "util.h"

static bool is_active(const struct capture *capture)
{
	return capture->graph && capture->graph->capturing;
}

struct capture *capture_of(struct stream *stream)
{
	struct capture *capture = stream_capture(stream);

	return is_active(capture) ? capture : NULL;
}

static void move_to(struct capture *capture, struct graph *graph, struct nodes tips)
{
	capture->graph = graph;
	capture->tips.count = 0;
	nodes_add(&capture->tips, tips.items, tips.count);
}

void cpugpu_begin_capture(struct stream *stream)
{
	struct graph *graph = graph_create();

	graph->capturing = true;
	move_to(stream_capture(stream), graph, (struct nodes){ 0 });
}

struct graph *cpugpu_end_capture(struct stream *stream)
{
	struct graph *graph = stream_capture(stream)->graph;

	graph->capturing = false;
	return graph;
}

void capture_append(struct capture *capture, struct action action)
{
	struct node *node =
		graph_add(capture->graph, action, capture->tips.items, capture->tips.count);

	move_to(capture, capture->graph, (struct nodes){ &node, 1 });
}

static void enqueue_call(struct stream *stream, void *argument)
{
	const struct call *call = argument;

	stream_submit(stream, call->function, call->argument);
}

struct action call_action(struct graph *graph, enum lane lane, void (*function)(void *),
			  void *argument)
{
	struct call call = { function, argument };

	return (struct action){ lane, enqueue_call, graph_keep(graph, &call, sizeof(call)) };
}

void capture_or_submit(struct stream *stream, enum lane lane, void (*function)(void *),
		       void *argument)
{
	struct capture *capture = capture_of(stream);

	if (capture)
		capture_append(capture, call_action(capture->graph, lane, function, argument));
	else
		stream_submit(stream, function, argument);
}

static void enqueue_record(struct stream *stream, void *event)
{
	event_record(event, stream);
}

struct action record_action(struct event *event)
{
	return (struct action){ WITH_DEPENDENCIES, enqueue_record, event };
}

static void enqueue_wait(struct stream *stream, void *event)
{
	stream_wait_for(stream, ((struct event *)event)->mark);
}

struct action wait_action(struct event *event)
{
	return (struct action){ WITH_DEPENDENCIES, enqueue_wait, event };
}

void event_record(struct event *event, struct stream *stream)
{
	const struct capture *capture = capture_of(stream);

	if (capture) {
		move_to(&event->capture, capture->graph, capture->tips);
	} else {
		event->capture.graph = NULL;
		event->mark = stream_mark(stream);
	}
}

bool event_wait(struct event *event, struct stream *stream)
{
	const struct capture *recorded = &event->capture;
	struct capture *capture = capture_of(stream);

	if (!is_active(recorded)) {
		if (capture)
			return !event->mark.stream;
		stream_wait_for(stream, event->mark);
	} else if (!capture) {
		move_to(stream_capture(stream), recorded->graph, recorded->tips);
	} else if (capture->graph == recorded->graph) {
		nodes_add(&capture->tips, recorded->tips.items, recorded->tips.count);
	} else {
		return false;
	}
	return true;
}

void cpugpu_stream_call(struct stream *stream, void (*function)(void *), void *argument)
{
	capture_or_submit(stream, ON_DEVICE, function, argument);
}

static void compute(void *argument)
{
	long ms = *(const long *)argument;

	if (ms)
		nanosleep(&(struct timespec){ ms / 1000, ms % 1000 * 1000000 }, NULL);
}

void cpugpu_stream_compute(struct stream *stream, const long *ms)
{
	if (*ms || capture_of(stream))
		cpugpu_stream_call(stream, compute, (void *)ms);
}
