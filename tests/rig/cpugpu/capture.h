/* Stream capture: work and events go to a graph while their stream is being captured. */
#ifndef CPUGPU_CAPTURE_H
#define CPUGPU_CAPTURE_H

#include "graph.h"

struct call {
	void (*function)(void *);
	void *argument;
};

struct event {
	struct mark mark;
	struct capture capture; /* if it was last recorded in one */
};

/* NULL unless the stream is being captured. */
struct capture *capture_of(struct stream *stream);
void capture_append(struct capture *capture, struct action action);

void capture_or_submit(struct stream *stream, enum lane lane, void (*function)(void *),
		       void *argument);

struct action call_action(struct graph *graph, enum lane lane, void (*function)(void *),
			  void *argument);
struct action record_action(struct event *event);
struct action wait_action(struct event *event);

void event_record(struct event *event, struct stream *stream);

/* False if CUDA forbids it: the event and the stream are on different sides of a capture. */
bool event_wait(struct event *event, struct stream *stream);

#endif
