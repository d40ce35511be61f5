/* A view tallies a trace's events, and then gives tables. It knows no library's insides. */
#ifndef VIEWS_VIEW_H
#define VIEWS_VIEW_H

#include "diagnosis/diagnosis.h"
#include "formats/summary_sheets.h"

struct view {
	const char *name;

	/* A view with no state of its own has none of these three. */
	void *(*create)(const struct selection *selection);
	void (*add)(void *state, struct event event);
	void (*destroy)(void *state);

	/* `summary` is that of the same events, finished. The first table is the main one. */
	void (*describe)(void *state, struct summary *summary, sheet_list *sheets);
};

extern const struct view summary_view, comms_view, sizes_view, timers_view, init_view, links_view,
	matrix_view, armci_view;

/* NULL if there is none. */
const struct view *view_named(const char *name);

struct open_view {
	const struct view *view;
	void *state;
};

/* Feeds one reading of the traces to the summary and to any number of views. */
struct viewing {
	struct summary summary;
	VECTOR(struct open_view) views;
	struct diagnosis *diagnosis; /* or NULL */
};

/* The viewing must not move from then on. */
void viewing_open(struct viewing *viewing, const struct view *view);

/* A sink's function. */
void viewing_add(void *context, struct event event);

/* Appends the tables of each view, in the order opened. */
void viewing_finish(struct viewing *viewing, sheet_list *sheets);

void viewing_free(struct viewing *viewing);

#endif
