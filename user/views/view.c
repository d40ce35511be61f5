#include "views/view.h"

static void describe_summary(void *state, struct summary *summary, sheet_list *sheets)
{
	(void)state;
	summary_sheet_ops(summary, sheets);
	summary_sheet_ranks(summary, sheets);
	summary_sheet_sites(summary, sheets);
}

const struct view summary_view = { "summary", .describe = describe_summary };

const struct view *view_named(const char *name)
{
	static const struct view *const views[] = { &summary_view, &comms_view, &sizes_view,
						    &timers_view,  &init_view,	&links_view,
						    &matrix_view,  &armci_view };

	for (size_t i = 0; i < ARRAY_SIZE(views); i++)
		if (strcmp(views[i]->name, name) == 0)
			return views[i];
	return NULL;
}

void viewing_open(struct viewing *viewing, const struct view *view)
{
	vector_push(&viewing->views,
		    { view, view->create ? view->create(&viewing->summary.selection) : NULL });
}

void viewing_add(void *context, struct event event)
{
	struct viewing *viewing = context;

	summary_add(&viewing->summary, event);
	if (viewing->diagnosis)
		diagnosis_add(viewing->diagnosis, event);
	vector_for_each(&viewing->views, open)
		if (open->state)
			open->view->add(open->state, event);
}

void viewing_finish(struct viewing *viewing, sheet_list *sheets)
{
	summary_finish(&viewing->summary);
	if (viewing->diagnosis)
		diagnosis_finish(viewing->diagnosis);
	vector_for_each(&viewing->views, open)
		open->view->describe(open->state, &viewing->summary, sheets);
}

void viewing_free(struct viewing *viewing)
{
	vector_for_each(&viewing->views, open)
		if (open->state)
			open->view->destroy(open->state);
	if (viewing->diagnosis)
		diagnosis_free(viewing->diagnosis);
	free(viewing->diagnosis);
	free(viewing->views.items);
	summary_free(&viewing->summary);
}
