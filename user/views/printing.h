/* A view's tables, for people and for programs. The summary has printers of its own. */
#ifndef VIEWS_PRINTING_H
#define VIEWS_PRINTING_H

#include "views/view.h"

void view_print_text(const struct summary *summary, const sheet_list *sheets, FILE *out);
void view_print_json(const struct view *view, const struct summary *summary,
		     const sheet_list *sheets, FILE *out);

#endif
