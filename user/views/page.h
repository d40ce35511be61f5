/* The report as one web page, which has no script and fetches nothing. */
#ifndef VIEWS_PAGE_H
#define VIEWS_PAGE_H

#include "views/view.h"

/* Opens the views that it needs. */
void page_prepare(struct viewing *viewing);

/* `sheets` are those of the finished viewing. */
void page_print(const struct viewing *viewing, const sheet_list *sheets, FILE *out);

#endif
